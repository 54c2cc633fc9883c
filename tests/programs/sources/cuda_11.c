/* The calls that the nvcc of CUDA 11 generates for a kernel with a texture reference, written out. */
#include <stdio.h>

#define PTX \
    ".version 7.8\n.target sm_52\n.address_size 64\n.global .texref words;\n" \
    ".visible .entry fetch(.param .u64 out) { .reg .b32 %r<5>; .reg .b64 %p; ld.param.u64 %p, [out];\n" \
    "mov.b32 %r4, 2; tex.1d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [words, {%r4}]; st.global.u32 [%p], %r0; ret; }\n"

typedef struct { unsigned x, y, z; } dim3;
void **__cudaRegisterFatBinary(void *);
void __cudaRegisterFunction(void **, void *, const char *, const char *);
void __cudaRegisterTexture(void **, void *, void *, const char *, int axes, int read_mode, int external);
int cudaMalloc(void *, size_t), cudaMemcpy(void *, void *, size_t, int), cudaRuntimeGetVersion(int *);
int cudaBindTexture(size_t *, void *, void *, void *, size_t);
int cudaLaunchKernel(void *, dim3, dim3, void **, size_t, void *);

struct {
    struct { unsigned magic; short version, size; long entries; } header;
    struct { short kind, version; int size; long payload; int unused[3], architecture; long rest[4]; } entry;
    char ptx[512];
} container = {{0xBA55ED50, 1, 16, 64 + 512}, {1, 0x101, 64, 512, {0}, 52}, PTX};
struct { unsigned magic, version; void *container, *linked; } wrapper = {0x466243B1, 1, &container};

int main(void) {
    static int reference[31], stub, format[5] = {32}, values[] = {10, 20, 30}, version, *device;
    void **handle = __cudaRegisterFatBinary(&wrapper), *arguments[] = {&device};
    dim3 one = {1, 1, 1}, none = {0, 1, 1};
    __cudaRegisterFunction(handle, &stub, "fetch", "fetch");
    __cudaRegisterTexture(handle, reference, "words", "words", 1, 0, 0);
    cudaRuntimeGetVersion(&version);
    cudaMalloc(&device, sizeof values);
    cudaMemcpy(device, values, sizeof values, 1);
    cudaBindTexture(NULL, reference, device, format, 0xFFFFFFFF);
    int refusal = cudaLaunchKernel(&stub, one, none, arguments, 0, NULL);
    cudaLaunchKernel(&stub, one, one, arguments, 0, NULL);
    cudaMemcpy(values, device, sizeof values, 2);
    printf("version %d, empty block %d, texel %d\n", version, refusal, values[0]);
}
