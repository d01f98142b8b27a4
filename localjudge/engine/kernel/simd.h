// All that differs between the two builds of the kernel: AVX2, and AVX-512 with VNNI.
//
// dot_add is assembly in both, because GCC otherwise reorders the sums and runs out of registers.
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

INLINE ints splat_word(const void *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return SIMD(set1_epi32)(word);
}

// Within each 128 bits, transpose the 4 x 4 words of four vectors.
INLINE void transpose_words(ints v[4]) {
    ints low01 = SIMD(unpacklo_epi32)(v[0], v[1]), high01 = SIMD(unpackhi_epi32)(v[0], v[1]);
    ints low23 = SIMD(unpacklo_epi32)(v[2], v[3]), high23 = SIMD(unpackhi_epi32)(v[2], v[3]);
    v[0] = SIMD(unpacklo_epi64)(low01, low23);
    v[1] = SIMD(unpackhi_epi64)(low01, low23);
    v[2] = SIMD(unpacklo_epi64)(high01, high23);
    v[3] = SIMD(unpackhi_epi64)(high01, high23);
}

// Within each 128 bits, lane i is the sum of the lanes of v[i].
INLINE floats sum_four(const floats v[4]) {
    floats a = SIMD(unpacklo_ps)(v[0], v[1]) + SIMD(unpackhi_ps)(v[0], v[1]);
    floats b = SIMD(unpacklo_ps)(v[2], v[3]) + SIMD(unpackhi_ps)(v[2], v[3]);
    return SIMD(shuffle_ps)(a, b, 0x44) + SIMD(shuffle_ps)(a, b, 0xEE);
}

// Weights are packed as unsigned numbers, with this added. Each sum starts with it taken off.
enum { WEIGHT_OFFSET = 128 };

#ifdef KERNEL_AVX512

// One instruction multiplies four unsigned bytes by four signed ones.
typedef int8_t activation;
enum { TILE_TOKENS = 6, CHUNK_BLOCKS = 32 };

INLINE ints dot_add(ints sum, ints weights, ints activations) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(weights), "v"(activations));
    return sum;
}

INLINE void store_activations(activation *out, __m256 values) {
    _mm_storel_epi64((void *)out, _mm256_cvtepi32_epi8(_mm256_cvtps_epi32(values)));
}

INLINE floats load_halves(const void *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

// From 32 weights in each of 16 rows: out[i] has weights 4i to 4i + 3 of every row.
INLINE void pack_weights(ints *out, const char *const rows[LANES], size_t offset) {
    ints upper[4], lower[4];
    UNROLLED for (int i = 0; i < 4; i++) {
#define ROW(n) _mm256_loadu_si256((const void *)(rows[n] + offset))
        upper[i] = _mm512_inserti64x4(_mm512_castsi256_si512(ROW(i)), ROW(i + 4), 1);
        lower[i] = _mm512_inserti64x4(_mm512_castsi256_si512(ROW(i + 8)), ROW(i + 12), 1);
#undef ROW
    }
    transpose_words(upper);
    transpose_words(lower);
    UNROLLED for (int i = 0; i < 4; i++) {
        out[i] = _mm512_shuffle_i32x4(upper[i], lower[i], 0x88) ^ _mm512_set1_epi8(-128);
        out[i + 4] = _mm512_shuffle_i32x4(upper[i], lower[i], 0xDD) ^ _mm512_set1_epi8(-128);
    }
}

// Lane i is the sum of the lanes of v[i].
INLINE floats sum_each(const floats v[LANES]) {
    floats a = sum_four(v), b = sum_four(v + 4), c = sum_four(v + 8), d = sum_four(v + 12);
    floats ab = _mm512_shuffle_f32x4(a, b, 0x88) + _mm512_shuffle_f32x4(a, b, 0xDD);
    floats cd = _mm512_shuffle_f32x4(c, d, 0x88) + _mm512_shuffle_f32x4(c, d, 0xDD);
    return _mm512_shuffle_f32x4(ab, cd, 0x88) + _mm512_shuffle_f32x4(ab, cd, 0xDD);
}

#else

// Both sides are widened to 16 bits: AVX2's product of bytes could saturate.
typedef int16_t activation;
enum { TILE_TOKENS = 5, CHUNK_BLOCKS = 16 };

INLINE ints dot_add(ints sum, ints weights, ints activations) {
    __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(_mm256_madd_epi16(weights, activations)));
    return sum;
}

// In the order in which the weights are packed: 0, 2, 1, 3.
INLINE void store_activations(activation *out, __m256 values) {
    __m256i wide = _mm256_shuffle_epi32(_mm256_cvtps_epi32(values), _MM_SHUFFLE(3, 1, 2, 0));
    __m128i narrow =
        _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
    _mm_storeu_si128((void *)out, narrow);
}

INLINE floats load_halves(const void *halves) { return _mm256_cvtph_ps(_mm_loadu_si128(halves)); }

// From 32 weights in each of 8 rows: out[2i] has weights 4i and 4i + 2 of every row, and
// out[2i + 1] has weights 4i + 1 and 4i + 3.
INLINE void pack_weights(ints *out, const char *const rows[LANES], size_t offset) {
    UNROLLED for (int half = 0; half < 2; half++) {
        ints words[4];
        size_t at = offset + 16 * half;
        UNROLLED for (int i = 0; i < 4; i++)
            words[i] =
                _mm256_loadu2_m128i((const void *)(rows[i + 4] + at), (const void *)(rows[i] + at));
        transpose_words(words);
        UNROLLED for (int i = 0; i < 4; i++) {
            ints bytes = words[i] ^ _mm256_set1_epi8(-128);
            out[8 * half + 2 * i] = bytes & _mm256_set1_epi16(0xFF);
            out[8 * half + 2 * i + 1] = _mm256_srli_epi16(bytes, 8);
        }
    }
}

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
