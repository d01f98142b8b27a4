// Quantises activations as Q8_0 does: 32 signed bytes, and a scale that is a 16-bit float.
#pragma once

#include "ggml_abi.h"
#include "simd.h"

// An integer under 2^22, added to the bits of this float, is added to its value. Sums that start
// here need no conversion.
#define FLOAT_BASE 12582912.0f
#define FLOAT_BASE_BITS 0x4B400000

// Returns the scale.
INLINE float quantise(__m256i *bytes, const float values[BLOCK]) {
    __m256 parts[4], sizes = _mm256_setzero_ps(), poison = sizes;
    UNROLLED for (int i = 0; i < 4; i++) {
        parts[i] = _mm256_loadu_ps(values + 8 * i);
        sizes = _mm256_max_ps(sizes, _mm256_andnot_ps(_mm256_set1_ps(-0.0f), parts[i]));
        poison += parts[i] * 0;  // a NaN must reach the output, not vanish into an integer
    }
    float largest = largest_of_eight(sizes);
    bool finite = !_mm256_movemask_ps(_mm256_cmp_ps(poison, poison, _CMP_UNORD_Q));
    float scale = finite ? _cvtsh_ss(_cvtss_sh(largest / 127, 0)) : __builtin_nanf("");
    __m256i wide[4] = {0};
    UNROLLED for (int i = 0; i < 4; i++) if (scale > 0) wide[i] =
        _mm256_cvtps_epi32(parts[i] * (127 / largest));
    *bytes = _mm256_packs_epi16(_mm256_packs_epi32(wide[0], wide[1]),
                                _mm256_packs_epi32(wide[2], wide[3]));
    *bytes = _mm256_permutevar8x32_epi32(*bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    return scale;
}

// Lanes 0 and 4 are the sums of the first eight shorts and of the last eight.
INLINE __v8si sum_each_half(__m256i shorts) {
    __m256i sums = _mm256_madd_epi16(shorts, _mm256_set1_epi16(1));
    sums = _mm256_add_epi32(sums, _mm256_shuffle_epi32(sums, 0x4E));
    return (__v8si)_mm256_add_epi32(sums, _mm256_shuffle_epi32(sums, 0xB1));
}
