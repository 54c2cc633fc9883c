/* Texture references, which CUDA 12 has dropped. Each becomes a managed variable that holds a texture object. */
#ifdef __CUDACC__
#include <type_traits>

struct textureReference {
    int normalized = 0;
    cudaTextureFilterMode filterMode = cudaFilterModePoint;
    cudaTextureAddressMode addressMode[3] = {cudaAddressModeClamp, cudaAddressModeClamp, cudaAddressModeClamp};
    cudaChannelFormatDesc channelDesc = {};
    int sRGB = 0;
    cudaTextureReadMode readMode;
    mutable cudaTextureObject_t object = 0;
    __host__ __device__ constexpr textureReference(cudaTextureReadMode mode) : readMode(mode) {}
};

template <class T, int = 1, cudaTextureReadMode mode = cudaReadModeElementType>
struct tracestudioTexture : textureReference {
    __host__ __device__ constexpr tracestudioTexture() : textureReference(mode) {}
    cudaChannelFormatDesc format() const { return channelDesc.x ? channelDesc : cudaCreateChannelDesc<T>(); }

    /* Declared only for their types: a normalised read gives as many floats as a texel has channels. */
    template <class U> static auto floats(U u, char, char, char) -> decltype(u.w, float4());
    template <class U> static auto floats(U u, char, char, int) -> decltype(u.y, float2());
    template <class U> static auto floats(U u, char, int, int) -> decltype(u.x, float1());
    template <class U> static float floats(U u, int, int, int);
    using Read = typename std::conditional<mode == cudaReadModeElementType, T, decltype(floats(T(), 'a', 'a', 'a'))>::type;
};

#define TRACESTUDIO_FETCH(name)                                                                       \
    template <class T, int axes, cudaTextureReadMode mode, class... Coordinates>                      \
    __device__ __forceinline__ typename tracestudioTexture<T, axes, mode>::Read name(                 \
        const tracestudioTexture<T, axes, mode> &reference, Coordinates... at) {                      \
        return name<typename tracestudioTexture<T, axes, mode>::Read>(reference.object, at...);       \
    }
TRACESTUDIO_FETCH(tex1Dfetch)
TRACESTUDIO_FETCH(tex1D)
TRACESTUDIO_FETCH(tex2D)
TRACESTUDIO_FETCH(tex3D)
TRACESTUDIO_FETCH(tex1DLayered)
TRACESTUDIO_FETCH(tex2DLayered)
TRACESTUDIO_FETCH(texCubemap)
TRACESTUDIO_FETCH(texCubemapLayered)

inline cudaError_t cudaUnbindTexture(const textureReference *reference) {
    cudaDeviceSynchronize();
    cudaTextureObject_t bound = reference->object;
    reference->object = 0;
    return bound ? cudaDestroyTextureObject(bound) : cudaSuccess;
}

inline cudaError_t tracestudioBind(size_t *offset, const textureReference *reference, const cudaResourceDesc &resource) {
    cudaTextureDesc sampling = {};
    for (int axis = 0; axis < 3; axis++) sampling.addressMode[axis] = reference->addressMode[axis];
    sampling.filterMode = reference->filterMode, sampling.readMode = reference->readMode;
    sampling.normalizedCoords = reference->normalized, sampling.sRGB = reference->sRGB;
    if (offset) *offset = 0;
    cudaUnbindTexture(reference);
    return cudaCreateTextureObject(&reference->object, &resource, &sampling, nullptr);
}

/* The old default size stands for the rest of the allocation. */
inline cudaError_t cudaBindTexture(size_t *offset, const textureReference *reference, const void *data,
                                   const cudaChannelFormatDesc *format, size_t size = 0xFFFFFFFFu) {
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {const_cast<void *>(data), *format, size};
    return tracestudioBind(offset, reference, resource);
}

inline cudaError_t cudaBindTexture2D(size_t *offset, const textureReference *reference, const void *data,
                                     const cudaChannelFormatDesc *format, size_t width, size_t height, size_t pitch) {
    cudaResourceDesc resource = {cudaResourceTypePitch2D};
    resource.res.pitch2D = {const_cast<void *>(data), *format, width, height, pitch};
    return tracestudioBind(offset, reference, resource);
}

inline cudaError_t cudaBindTextureToArray(const textureReference *reference, cudaArray_const_t array,
                                          const cudaChannelFormatDesc * = nullptr) {
    cudaResourceDesc resource = {cudaResourceTypeArray};
    resource.res.array.array = const_cast<cudaArray_t>(array);
    return tracestudioBind(nullptr, reference, resource);
}

inline cudaError_t cudaUnbindTexture(const textureReference &reference) { return cudaUnbindTexture(&reference); }

inline cudaError_t cudaBindTexture(size_t *offset, const textureReference &reference, const void *data,
                                   const cudaChannelFormatDesc &format, size_t size = 0xFFFFFFFFu) {
    return cudaBindTexture(offset, &reference, data, &format, size);
}

inline cudaError_t cudaBindTexture2D(size_t *offset, const textureReference &reference, const void *data,
                                     const cudaChannelFormatDesc &format, size_t width, size_t height, size_t pitch) {
    return cudaBindTexture2D(offset, &reference, data, &format, width, height, pitch);
}

inline cudaError_t cudaBindTextureToArray(const textureReference &reference, cudaArray_const_t array,
                                          const cudaChannelFormatDesc & = {}) {
    return cudaBindTextureToArray(&reference, array);
}

template <class T, int axes, cudaTextureReadMode mode>
cudaError_t cudaBindTexture(size_t *offset, const tracestudioTexture<T, axes, mode> &reference, const void *data,
                            size_t size = 0xFFFFFFFFu) {
    return cudaBindTexture(offset, reference, data, reference.format(), size);
}

template <class T, int axes, cudaTextureReadMode mode>
cudaError_t cudaBindTexture2D(size_t *offset, const tracestudioTexture<T, axes, mode> &reference, const void *data,
                              size_t width, size_t height, size_t pitch) {
    return cudaBindTexture2D(offset, reference, data, reference.format(), width, height, pitch);
}

#define texture __managed__ tracestudioTexture
#endif
