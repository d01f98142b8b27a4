// Q8_0 weights times float activations, with llama.cpp's arithmetic: the activations are quantised
// to Q8_0 too, each block of 32 is summed exactly in integers, and the blocks are added as floats.
//
// A thread takes a panel of weight rows and goes along it in chunks that fit the first-level cache.
// It transposes each chunk so that every lane of a vector belongs to one row, which leaves no sums
// across lanes, and then runs all the tokens past it, a tile at a time.

#include "dot.h"
#include "kernel.h"

enum {
    PANEL_ROWS = PANEL_VECTORS * LANES,
    CACHE_LINE = 64,
    CHUNK_LINES = CEIL_DIV(CHUNK_BLOCKS * sizeof(struct q8_block), CACHE_LINE) + 1,
};

// An integer under 2^22, added to the bits of this float, is added to its value. Sums that start
// here need no conversion.
#define FLOAT_BASE 12582912.0f
#define FLOAT_BASE_BITS 0x4B400000

struct token_block {
    struct activations values;
    int32_t start;  // of each sum
    float scale;
};

struct panel_block {
    struct weights weights;
    floats scale[PANEL_VECTORS];
};

typedef floats token_totals[PANEL_VECTORS];

struct product {
    const struct tensor *weights, *input;
    struct tensor *output;
    int64_t rows, tokens, blocks;
    struct token_block *activations;
    const struct session *session;
    atomic_int_fast64_t next;
};

// Walks over the next chunk of weights, asking for it a few lines at a time while this one is
// multiplied. Otherwise a thin batch would wait for memory, then compute, and never do both.
struct prefetcher {
    const char *address;
    size_t row_stride;
    int line, rows_left, lines_per_block;
};

INLINE void prefetch_some(struct prefetcher *ahead) {
    for (int i = 0; i < ahead->lines_per_block && ahead->rows_left; i++) {
        _mm_prefetch((const char *)((uintptr_t)ahead->address + ahead->line * CACHE_LINE),
                     _MM_HINT_T1);
        if (++ahead->line == CHUNK_LINES) {
            ahead->line = 0;
            if (--ahead->rows_left) ahead->address += ahead->row_stride;
        }
    }
}

static void quantise_block(struct token_block *out, const float *values) {
    __m256 parts[4], sizes = _mm256_setzero_ps(), poison = sizes;
    for (int i = 0; i < 4; i++) {
        parts[i] = _mm256_loadu_ps(values + 8 * i);
        sizes = _mm256_max_ps(sizes, _mm256_andnot_ps(_mm256_set1_ps(-0.0f), parts[i]));
        poison += parts[i] * 0;  // a NaN must reach the output, not vanish into an integer
    }
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(sizes), _mm256_extractf128_ps(sizes, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    float largest = _mm_max_ss(half, _mm_movehdup_ps(half))[0];
    bool finite = !_mm256_movemask_ps(_mm256_cmp_ps(poison, poison, _CMP_UNORD_Q));
    out->scale = finite ? _cvtsh_ss(_cvtss_sh(largest / 127, 0)) : __builtin_nanf("");
    __m256i wide[4] = {0};
    for (int i = 0; i < 4 && out->scale > 0; i++)
        wide[i] = _mm256_cvtps_epi32(_mm256_round_ps(parts[i] * (127 / largest), _MM_FROUND_NINT));
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(wide[0], wide[1]),
                                       _mm256_packs_epi32(wide[2], wide[3]));
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    out->start = FLOAT_BASE_BITS + store_activations(&out->values, bytes);
}

// Activations lie in the order in which a panel reads them: by chunk, tile, block, then token.
static struct token_block *tile_at(const struct product *p, int64_t first_token, int64_t block) {
    int64_t first_block = block - block % CHUNK_BLOCKS;
    return p->activations + first_block * CEIL_DIV(p->tokens, TILE_TOKENS) * TILE_TOKENS +
           first_token * MIN(CHUNK_BLOCKS, p->blocks - first_block) +
           (block - first_block) * TILE_TOKENS;
}

static void quantise_tiles(void *job, int thread) {
    (void)thread;
    struct product *p = job;
    for (int64_t first; (first = atomic_fetch_add(&p->next, TILE_TOKENS)) < p->tokens;) {
        for (int64_t token = 0; token < MIN(TILE_TOKENS, p->tokens - first); token++) {
            const float *values =
                (const float *)(p->input->data + (first + token) * p->input->stride[1]);
            for (int64_t block = 0; block < p->blocks; block++)
                quantise_block(tile_at(p, first, block) + token, values + block * BLOCK);
        }
    }
}

static const char *weights_at(const struct product *p, int64_t row, int64_t block) {
    return p->weights->data + row * p->weights->stride[1] + block * sizeof(struct q8_block);
}

static void pack_chunk(struct panel_block *chunk, const struct product *p, int64_t first_row,
                       int64_t first_block, int blocks) {
    for (int v = 0; v < PANEL_VECTORS; v++) {
        const char *rows[LANES];
        uint16_t scales[CHUNK_BLOCKS][LANES];
        for (int lane = 0; lane < LANES; lane++)  // lanes past the last row repeat it
            rows[lane] = weights_at(p, MIN(first_row + v * LANES + lane, p->rows - 1), first_block);
        for (int block = 0; block < blocks; block++) {
            size_t offset = block * sizeof(struct q8_block);
            UNROLLED for (int lane = 0; lane < LANES; lane++)
                memcpy(&scales[block][lane], rows[lane] + offset, sizeof(uint16_t));
            pack_weights(&chunk[block].weights, v, rows,
                         offset + offsetof(struct q8_block, values));
        }
        for (int block = 0; block < blocks; block++)
            chunk[block].scale[v] = load_halves(scales[block]);
    }
}

// `tokens` is a constant wherever this is inlined, so that every sum gets a register. It is not
// the loop's bound, because Clang unrolls before it inlines, and would leave the sums in memory.
INLINE void multiply_tile(int tokens, token_totals *totals, const struct panel_block *chunk,
                          const struct token_block *tile, int blocks, struct prefetcher *ahead) {
    floats running[TILE_TOKENS][PANEL_VECTORS];
#define EACH_SUM                                            \
    UNROLLED for (int t = 0; t < TILE_TOKENS; t++) UNROLLED \
        for (int v = 0; v < PANEL_VECTORS; v++)             \
            if (t < tokens)
    EACH_SUM running[t][v] = totals[t][v];
    for (; blocks; blocks--, chunk++, tile += TILE_TOKENS) {
        prefetch_some(ahead);
        ints sums[TILE_TOKENS][PANEL_VECTORS];
        EACH_SUM sums[t][v] = splat_word(&tile[t].start);
        UNROLLED for (int word = 0; word < WORDS; word++) {
            EACH_SUM sums[t][v] = dot_add(sums[t][v], &chunk->weights, v, &tile[t].values, word);
        }
        EACH_SUM {
            floats scale = chunk->scale[v];
            floats sum = multiply_add((floats)sums[t][v], scale, scale * -FLOAT_BASE);
            running[t][v] = multiply_add(sum, splat(tile[t].scale), running[t][v]);
        }
    }
    EACH_SUM totals[t][v] = running[t][v];
#undef EACH_SUM
}

static void multiply_chunk(const struct product *p, token_totals *totals,
                           const struct panel_block *chunk, int64_t first_block, int blocks,
                           struct prefetcher ahead) {
    for (int64_t first = 0; first < p->tokens; first += TILE_TOKENS) {
        const struct token_block *tile = tile_at(p, first, first_block);
        UNROLLED for (int tokens = 1; tokens <= TILE_TOKENS; tokens++) {
            if (tokens == MIN(TILE_TOKENS, p->tokens - first))
                multiply_tile(tokens, totals + first, chunk, tile, blocks, &ahead);
        }
    }
}

static struct prefetcher prefetcher_for(const struct product *p, int64_t row, int64_t block) {
    if (row >= p->rows) return (struct prefetcher){0};
    int64_t turns = CEIL_DIV(p->tokens, TILE_TOKENS) * MIN(CHUNK_BLOCKS, p->blocks);
    return (struct prefetcher){
        .address = weights_at(p, row, block),
        .row_stride = p->weights->stride[1],
        .rows_left = MIN(PANEL_ROWS, p->rows - row),
        .lines_per_block = CEIL_DIV(PANEL_ROWS * CHUNK_LINES, turns),
    };
}

static void multiply_panels(void *job, int thread) {
    struct product *p = job;
    struct panel_block *chunk = scratch_of(p->session, thread);
    token_totals *totals = (void *)(chunk + CHUNK_BLOCKS);
    for (int64_t row = atomic_fetch_add(&p->next, PANEL_ROWS), next_row; row < p->rows;
         row = next_row) {
        next_row = p->rows;
        memset(totals, 0, p->tokens * sizeof *totals);
        for (int64_t block = 0; block < p->blocks; block += CHUNK_BLOCKS) {
            int blocks = MIN(CHUNK_BLOCKS, p->blocks - block);
            bool last = block + blocks == p->blocks;
            if (last) next_row = atomic_fetch_add(&p->next, PANEL_ROWS);
            pack_chunk(chunk, p, row, block, blocks);
            multiply_chunk(
                p, totals, chunk, block, blocks,
                last ? prefetcher_for(p, next_row, 0) : prefetcher_for(p, row, block + blocks));
        }
        for (int64_t token = 0; token < p->tokens; token++) {
            float *out = (float *)(p->output->data + token * p->output->stride[1]) + row;
            if (row + PANEL_ROWS <= p->rows)
                memcpy(out, totals[token], sizeof *totals);
            else
                memcpy(out, totals[token], (p->rows - row) * sizeof(float));
        }
    }
}

bool multiply(struct session *session, struct tensor *node) {
    struct product p = {
        .session = session,
        .weights = node->input[0],
        .input = node->input[1],
        .output = node,
        .rows = node->size[0],
        .tokens = node->size[1],
        .blocks = node->input[0]->size[0] / BLOCK,
    };
    size_t token_blocks = CEIL_DIV(p.tokens, TILE_TOKENS) * TILE_TOKENS * p.blocks;
    size_t per_thread = CHUNK_BLOCKS * sizeof(struct panel_block) + p.tokens * sizeof(token_totals);
    if (!reserve(&session->activations, token_blocks * sizeof(struct token_block)) ||
        !reserve_per_thread(session, per_thread))
        return false;
    p.activations = (void *)session->activations.data;

    if (session->activations_of != p.input) {  // Q, K and V have one input; so have gate and up
        in_parallel(session, quantise_tiles, &p);
        session->activations_of = p.input;
        p.next = 0;
    }
    in_parallel(session, multiply_panels, &p);
    return true;
}
