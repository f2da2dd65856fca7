// What every generated kernel may use. It needs no header, and is compiled without contraction.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define INLINE __device__ __forceinline__

// The one argument of a kernel: its addresses, sizes, strides and scalars.
template <int N> struct Frame { i64 w[N]; };

extern __shared__ __align__(16) u8 shared[];

// The same low bytes as another type.
template <class To, class From> INLINE To bitcast(From from) {
    union { From from; To to; } both;
    both.from = from;
    return both.to;
}

template <class T> INLINE T* at(i64 address) { return (T*)__cvta_global_to_generic(address); }
template <class T> INLINE T gather(const T* base, i64 bytes) {
    return __ldg((const T*)((const u8*)base + bytes));
}

template <class T> INLINE T least(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T greatest(T a, T b) { return a < b ? b : a; }

// Merging the bits of both answers keeps a NaN, and the sign of a zero.
template <class Bits, class T> INLINE T minimum(T a, T b) {
    return bitcast<T>(bitcast<Bits>(a < b ? a : b) | bitcast<Bits>(b < a ? b : a));
}
template <class Bits, class T> INLINE T maximum(T a, T b) { return -minimum<Bits>(-a, -b); }

// Rust's cast of a float to the integer type with these limits.
template <class To, class From> INLINE To saturate(From a, To low, To high) {
    return a != a ? (To)0 : a <= (From)low ? low : a >= (From)high ? high : (To)a;
}

// Rounds correctly, as the host's does: a Newton step on an exact residual follows the library's.
INLINE f64 cube_root(f64 x) {
    f64 size = fabs(x);
    if (!(size > 0 && size <= 0x1.fffffffffffffp1023)) return x + x;
    f64 scale = size < 0x1p-600 ? 0x1p100 : size > 0x1p600 ? 0x1p-100 : 1;
    x *= scale * scale * scale;
    f64 root = cbrt(x), square = root * root;
    f64 residual = fma(fma(root, root, -square), root, fma(square, root, -x));
    return (root - residual / (3 * square)) / scale;
}
