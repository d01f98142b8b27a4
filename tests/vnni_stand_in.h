// VNNI's instruction in ordinary ones, so that its builds' logic runs on any processor.
#define ADD_FOUR_PRODUCTS(sum, u, s)                                                           \
    sum = SIMD(add_epi32)(                                                                     \
        sum, SIMD(add_epi32)(SIMD(madd_epi16)(SIMD(srli_epi16)(u, 8), SIMD(srai_epi16)(s, 8)), \
                             SIMD(madd_epi16)(SIMD(srli_epi16)(SIMD(slli_epi16)(u, 8), 8),     \
                                              SIMD(srai_epi16)(SIMD(slli_epi16)(s, 8), 8))))
