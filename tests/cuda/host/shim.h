// What CUDA gives a kernel, for a C++ compiler. `runner.cpp` defines the variables and the barrier.

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __ldg(pointer) (*(pointer))
#define __cvta_global_to_generic(address) ((void*)(address))

extern struct Index { unsigned x; } threadIdx, blockIdx;
void __syncthreads();

#define BOTH(name, ...) \
    namespace single { typedef float T; extern "C" T name##f(__VA_ARGS__) noexcept; } \
    namespace twice { typedef double T; extern "C" T name(__VA_ARGS__) noexcept; } \
    using single::name##f; \
    using twice::name;
BOTH(fabs, T) BOTH(sqrt, T) BOTH(cbrt, T) BOTH(floor, T) BOTH(ceil, T) BOTH(trunc, T) BOTH(rint, T)
BOTH(fmod, T, T) BOTH(fma, T, T, T)
