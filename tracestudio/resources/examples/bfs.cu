// One level of a breadth-first search. Node i has degree[i] edges, in row i of `edges`.
// A distance of -1 means not reached yet.
constexpr int MAX_DEGREE = 16;

__global__ void bfs_start(int* distance, int source) { distance[source] = 0; }

__global__ void bfs_level(const int* edges, const int* degree, int* distance, int nodes, int level) {
  int node = blockIdx.x * blockDim.x + threadIdx.x;
  if (node >= nodes || distance[node] != level) return;
  for (int edge = 0; edge < degree[node]; edge++) {
    int neighbour = edges[node * MAX_DEGREE + edge];
    atomicCAS(&distance[neighbour], -1, level + 1);
  }
}
