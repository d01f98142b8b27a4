// Multiplies a tile: a few tokens by a few vectors of rows, with every sum in a register.
//
// The instructions multiply unsigned bytes, which are the weights, by signed ones.
#pragma once

#include "activations.h"
#include "weights.h"

#ifdef KERNEL_VNNI
enum { HAS_VNNI = true, TILE_VECTORS = 2, TILE_TOKENS = 6 };
#else
enum { HAS_VNNI = false, TILE_VECTORS = 2, TILE_TOKENS = 4 };
#endif
enum { TILE_BLOCKS = K_BLOCKS };

// With 32 registers and VNNI, a tile's totals fit beside its sums, and need not be stored after
// every block. On Zen 4, that makes the product about a tenth faster.
enum { TOTALS_IN_REGISTERS = HAS_VNNI && LANES == 16 };

struct token_block {
    int8_t values[BLOCK];
    int32_t starts[2];  // of the sums: they take away what makes the weights unsigned
    float scale, scaled_sum;
};

INLINE void prepare_token_block(int type, struct token_block *out, const float values[BLOCK]) {
    __m256i bytes;
    out->scale = quantise(&bytes, values);
    __v8si sums = sum_each_half(_mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes));
    out->scaled_sum = out->scale * (sums[0] + sums[4]);
    out->starts[0] = FLOAT_BASE_BITS - (type == TYPE_Q8_0   ? 128 * (sums[0] + sums[4])
                                        : type == TYPE_Q6_K ? 32 * sums[0]
                                                            : 0);
    out->starts[1] = FLOAT_BASE_BITS - 32 * sums[4];
    memcpy(out->values, &bytes, BLOCK);
}

// `tokens` is a constant wherever this is inlined. It is not the loop's bound, because Clang
// unrolls before it inlines, and would leave the sums in memory.
#define EACH_SUM                                   \
    UNROLLED for (int t = 0; t < TILE_TOKENS; t++) \
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) if (t < tokens)
#define WEIGHTS(v) weights[(v)*TILE_BLOCKS]
#define TOKEN(t) token_blocks[(t)*TILE_BLOCKS]

#ifdef KERNEL_VNNI

#ifndef ADD_FOUR_PRODUCTS  // the tests have a stand-in, for a processor that lacks it
#ifdef KERNEL_AVX512
#define ADD_FOUR_PRODUCTS(sum, u, s) __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(u), "v"(s))
#else
#define ADD_FOUR_PRODUCTS(sum, u, s) \
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(u), "x"(s))
#endif
#endif

// Add the products of a block, or for Q6_K of one half of it.
INLINE void add_products(int type, int tokens, int half, ints sums[TILE_TOKENS][TILE_VECTORS],
                         const struct lane_block *weights, const struct token_block *token_blocks) {
    UNROLLED for (int word = 0; word < WORDS; word++) {
        if (type == TYPE_Q6_K && word / 4 != half) continue;
        EACH_SUM ADD_FOUR_PRODUCTS(sums[t][v], WEIGHTS(v).words[word],
                                   splat_word(TOKEN(t).values + 4 * word));
    }
}

#else

// The same, but not for Q8_0: its products would overflow the 16 bits in which these are added.
INLINE void add_products(int type, int tokens, int half, ints sums[TILE_TOKENS][TILE_VECTORS],
                         const struct lane_block *weights, const struct token_block *token_blocks) {
    int run = type == TYPE_Q6_K ? 2 : WORDS;  // the words whose products fit
    ints shorts[TILE_TOKENS][TILE_VECTORS] = {0};
    UNROLLED for (int word = 0; word < WORDS; word++) {
        if (type == TYPE_Q6_K && word / 4 != half) continue;
        EACH_SUM {
            ints pairs =
                SIMD(maddubs_epi16)(WEIGHTS(v).words[word], splat_word(TOKEN(t).values + 4 * word));
            if (word % run == 0)
                shorts[t][v] = pairs;
            else
                ADD_IN_ORDER("vpaddw", shorts[t][v], pairs);
        }
        if ((word + 1) % run) continue;
        EACH_SUM ADD_IN_ORDER("vpaddd", sums[t][v],
                              SIMD(madd_epi16)(shorts[t][v], SIMD(set1_epi16)(1)));
    }
}

#endif

// Copy a tile's totals. A stride is the number of vectors from one token's to the next's.
INLINE void copy_totals(int tokens, floats *to, int to_stride, const floats *from,
                        int from_stride) {
    EACH_SUM to[t * to_stride + v] = from[t * from_stride + v];
}

// Add one block to the totals, of which each token has `stride` vectors.
INLINE void multiply_tile(int type, int tokens, floats *totals, int stride,
                          const struct lane_block *weights,
                          const struct token_block *token_blocks) {
    UNROLLED for (int half = 0; half < 2; half++) {
        if (half && type != TYPE_Q6_K) break;
        ints sums[TILE_TOKENS][TILE_VECTORS];
        EACH_SUM sums[t][v] = splat_word(&TOKEN(t).starts[half]);
        add_products(type, tokens, half, sums, weights, token_blocks);
        floats results[TILE_TOKENS][TILE_VECTORS];
        EACH_SUM {
            floats scale = WEIGHTS(v).scales[half], total = totals[t * stride + v];
            floats sum = multiply_add((floats)sums[t][v], scale, scale * -FLOAT_BASE);
            if (type == TYPE_Q4_K)
                total = multiply_add(WEIGHTS(v).scales[1], splat(TOKEN(t).scaled_sum), total);
            results[t][v] = multiply_add(sum, splat(TOKEN(t).scale), total);
        }
        EACH_SUM totals[t * stride + v] = results[t][v];
        __asm__("" ::: "memory");  // or GCC keeps copies of the totals, and spills them
    }
}

#undef EACH_SUM
#undef WEIGHTS
#undef TOKEN
