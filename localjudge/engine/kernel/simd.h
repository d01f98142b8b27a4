// Vectors of 256 or 512 bits, so that the rest of the kernel is written once for both.
#pragma once

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define NOT_INLINE static __attribute__((noinline))  // so that its loops have the registers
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
#define splat_byte SIMD(set1_epi8)
#define load_floats SIMD(loadu_ps)
#define store_floats SIMD(storeu_ps)
#define multiply_add SIMD(fmadd_ps)

// As assembly, because GCC otherwise reorders a run of additions and runs out of registers.
#define ADD_IN_ORDER(instruction, sum, term) \
    __asm__ volatile(instruction " %2, %1, %0" : "=v"(sum) : "v"(sum), "v"(term))

// A word is four bytes, which is one lane.
enum { WORDS = 8, CACHE_LINE = 64 };

INLINE ints splat_word(const void *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return SIMD(set1_epi32)(word);
}

INLINE float largest_of_eight(__m256 v) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_max_ss(half, _mm_movehdup_ps(half))[0];
}

// Within each 128 bits, transpose the 4 x 4 words of four vectors.
INLINE void transpose_four(ints v[4]) {
    ints low01 = SIMD(unpacklo_epi32)(v[0], v[1]), high01 = SIMD(unpackhi_epi32)(v[0], v[1]);
    ints low23 = SIMD(unpacklo_epi32)(v[2], v[3]), high23 = SIMD(unpackhi_epi32)(v[2], v[3]);
    v[0] = SIMD(unpacklo_epi64)(low01, low23);
    v[1] = SIMD(unpackhi_epi64)(low01, low23);
    v[2] = SIMD(unpacklo_epi64)(high01, high23);
    v[3] = SIMD(unpackhi_epi64)(high01, high23);
}

// Within each 128 bits, word i is the sum of the words of v[i].
INLINE ints sum_four(const ints v[4]) {
    ints a = SIMD(add_epi32)(SIMD(unpacklo_epi32)(v[0], v[1]), SIMD(unpackhi_epi32)(v[0], v[1]));
    ints b = SIMD(add_epi32)(SIMD(unpacklo_epi32)(v[2], v[3]), SIMD(unpackhi_epi32)(v[2], v[3]));
    return SIMD(add_epi32)(SIMD(unpacklo_epi64)(a, b), SIMD(unpackhi_epi64)(a, b));
}

// Both widths define these, for eight words from each of LANES rows:
//
//     load_transposed   Reads them so that lane r of out[i] is word i of row r
//     load_rows         Reads them as they lie, one or two rows to a vector
//     for_each_row      Puts eight words wherever load_rows puts a row
//     sum_each_row      Takes that layout, and returns row r's sum in lane r

#ifdef KERNEL_AVX512

INLINE float largest_lane(floats v) { return _mm512_reduce_max_ps(v); }

INLINE floats load_halves(const void *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

INLINE void load_rows(ints out[WORDS], const char *const rows[LANES], size_t offset) {
    UNROLLED for (int i = 0; i < WORDS; i++) {
        const char *const *row = rows + i + i / 4 * 4;
        __m512i low = _mm512_castsi256_si512(_mm256_loadu_si256((const void *)(row[0] + offset)));
        out[i] = _mm512_inserti64x4(low, _mm256_loadu_si256((const void *)(row[4] + offset)), 1);
    }
}

INLINE ints for_each_row(const void *words) {
    return _mm512_broadcast_i64x4(_mm256_loadu_si256(words));
}

INLINE ints sum_each_row(const ints v[WORDS]) {
    ints a = sum_four(v), b = sum_four(v + 4);
    return _mm512_add_epi32(_mm512_shuffle_i32x4(a, b, 0x88), _mm512_shuffle_i32x4(a, b, 0xDD));
}

INLINE void load_transposed(ints out[WORDS], const char *const rows[LANES], size_t offset) {
    ints v[WORDS];
    load_rows(v, rows, offset);
    transpose_four(v);
    transpose_four(v + 4);
    UNROLLED for (int i = 0; i < 4; i++) {
        out[i] = _mm512_shuffle_i32x4(v[i], v[i + 4], 0x88);
        out[i + 4] = _mm512_shuffle_i32x4(v[i], v[i + 4], 0xDD);
    }
}

#else

INLINE float largest_lane(floats v) { return largest_of_eight(v); }

INLINE floats load_halves(const void *halves) { return _mm256_cvtph_ps(_mm_loadu_si128(halves)); }

INLINE void load_rows(ints out[WORDS], const char *const rows[LANES], size_t offset) {
    UNROLLED for (int i = 0; i < WORDS; i++) out[i] =
        _mm256_loadu_si256((const void *)(rows[i] + offset));
}

INLINE ints for_each_row(const void *words) { return _mm256_loadu_si256(words); }

INLINE ints sum_each_row(const ints v[WORDS]) {
    ints a = sum_four(v), b = sum_four(v + 4);
    return _mm256_add_epi32(_mm256_blend_epi32(a, b, 0xF0), _mm256_permute2x128_si256(a, b, 0x21));
}

INLINE void load_transposed(ints out[WORDS], const char *const rows[LANES], size_t offset) {
    UNROLLED for (int first = 0; first < WORDS; first += 4, offset += 16) {
        UNROLLED for (int i = 0; i < 4; i++) out[first + i] = _mm256_loadu2_m128i(
            (const void *)(rows[i + 4] + offset), (const void *)(rows[i] + offset));
        transpose_four(out + first);
    }
}

#endif

// For x <= 0, to about seven digits. Below -69 it gives 1e-30, which keeps slow denormals away.
INLINE floats exponential(floats x) {
    x = SIMD(max_ps)(splat(-69), x);
    ints power = SIMD(cvtps_epi32)(x * splat(1.44269504f));
    floats rest = multiply_add(SIMD(cvtepi32_ps)(power), splat(-0.693147181f), x);
    static const float taylor[] = {1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1, 1};
    floats sum = splat(1 / 720.f);
    UNROLLED for (int i = 0; i < 6; i++) sum = multiply_add(sum, rest, splat(taylor[i]));
    return sum * (floats)SIMD(slli_epi32)(SIMD(add_epi32)(power, SIMD(set1_epi32)(127)), 23);
}
