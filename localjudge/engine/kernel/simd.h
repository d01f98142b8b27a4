// Vectors of floats, for both builds of the kernel: AVX2, and AVX-512 with VNNI.
#pragma once

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

#ifdef KERNEL_AVX512
#define LANES 16
#define SIMD(name) _mm512_##name
typedef __m512 floats;
typedef __m512i ints;
#else
#define LANES 8
#define SIMD(name) _mm256_##name
typedef __m256 floats;
typedef __m256i ints;
#endif

#define splat SIMD(set1_ps)
#define load_floats SIMD(loadu_ps)
#define store_floats SIMD(storeu_ps)
#define multiply_add SIMD(fmadd_ps)

// Within each 128 bits, lane i is the sum of the lanes of v[i].
INLINE floats sum_four(const floats v[4]) {
    floats a = SIMD(unpacklo_ps)(v[0], v[1]) + SIMD(unpackhi_ps)(v[0], v[1]);
    floats b = SIMD(unpacklo_ps)(v[2], v[3]) + SIMD(unpackhi_ps)(v[2], v[3]);
    return SIMD(shuffle_ps)(a, b, 0x44) + SIMD(shuffle_ps)(a, b, 0xEE);
}

#ifdef KERNEL_AVX512

INLINE floats load_halves(const void *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

// Lane i is the sum of the lanes of v[i].
INLINE floats sum_each(const floats v[LANES]) {
    floats a = sum_four(v), b = sum_four(v + 4), c = sum_four(v + 8), d = sum_four(v + 12);
    floats ab = _mm512_shuffle_f32x4(a, b, 0x88) + _mm512_shuffle_f32x4(a, b, 0xDD);
    floats cd = _mm512_shuffle_f32x4(c, d, 0x88) + _mm512_shuffle_f32x4(c, d, 0xDD);
    return _mm512_shuffle_f32x4(ab, cd, 0x88) + _mm512_shuffle_f32x4(ab, cd, 0xDD);
}

#else

INLINE floats load_halves(const void *halves) { return _mm256_cvtph_ps(_mm_loadu_si128(halves)); }

// Lane i is the sum of the lanes of v[i].
INLINE floats sum_each(const floats v[LANES]) {
    floats a = sum_four(v), b = sum_four(v + 4);
    return _mm256_permute2f128_ps(a, b, 0x20) + _mm256_permute2f128_ps(a, b, 0x31);
}

#endif

// For x <= 0, to about seven digits. Below -69 it gives 1e-30, which keeps slow denormals away.
INLINE floats exponential(floats x) {
    x = SIMD(max_ps)(splat(-69), x);
    ints power = SIMD(cvtps_epi32)(x * splat(1.44269504f));
    floats rest = multiply_add(SIMD(cvtepi32_ps)(power), splat(-0.693147181f), x);
    static const float taylor[] = {1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1, 1};
    floats sum = splat(1 / 720.f);
    UNROLLED for (int i = 0; i < 6; i++)
        sum = multiply_add(sum, rest, splat(taylor[i]));
    return sum * (floats)SIMD(slli_epi32)(SIMD(add_epi32)(power, SIMD(set1_epi32)(127)), 23);
}
