// Quantised weights times float activations. The activations are quantised too, each block of 32
// is summed exactly in integers, and the blocks are added as floats, in order. So a token's result
// is the same to the bit whatever the other tokens, the threads or the variant.
//
// A thread takes a panel of weight rows and goes along it in chunks that fit the first-level cache.
// Every lane of a vector of totals belongs to one row. There are three ways to multiply a chunk:
// direct.h for a few tokens of Q8_0, forms.h for more of them without VNNI, and tile.h for the
// rest.

#include "direct.h"
#include "forms.h"
#include "kernel.h"
#include "prefetch.h"
#include "tile.h"

enum {
    DIRECT_TOKENS = HAS_VNNI ? 3 : 8,  // with more, transposing the weights pays
    THIN_TOKENS = 12,  // so few mostly wait for memory, which streams best along a few whole rows
};

enum method { DIRECT, BY_FORMS, BY_TILES };

static enum method method_for(int type, int64_t tokens) {
    if (type != TYPE_Q8_0) return BY_TILES;
    if (tokens <= DIRECT_TOKENS) return DIRECT;
    return HAS_VNNI ? BY_TILES : BY_FORMS;
}

struct product {
    const struct tensor *weights, *input;
    struct tensor *output;
    int64_t rows, tokens, blocks;
    int vectors;  // in a panel
    int stretch;  // blocks of a panel that are prefetched together
    bool thin;
    enum method method;
    void *activations;  // in the order in which a panel reads them: by chunk, token, then block
    const struct session *session;
    atomic_int_fast64_t next;
};

// One thread's memory.
struct panel {
    const char *rows[PANEL_ROWS];
    union {
        struct lane_block chunk[PANEL_VECTORS][TILE_BLOCKS];
        struct form_block forms;
    };
    floats totals[][PANEL_VECTORS];  // by token
};

INLINE struct direct_block *direct_block_at(const struct product *p, int64_t token, int64_t block) {
    return (struct direct_block *)p->activations + block * p->tokens + token;
}

INLINE struct signed_block *signed_block_at(const struct product *p, int64_t token, int64_t block) {
    return (struct signed_block *)p->activations + block * p->tokens + token;
}

INLINE struct token_block *token_block_at(const struct product *p, int64_t token, int64_t block) {
    int64_t chunk = block / TILE_BLOCKS * p->tokens + token;
    return (struct token_block *)p->activations + chunk * TILE_BLOCKS + block % TILE_BLOCKS;
}

static void quantise_tokens(void *job, int thread) {
    (void)thread;
    enum { AT_ONCE = 8 };  // neighbours share cache lines
    struct product *p = job;
    for (int64_t first; (first = atomic_fetch_add(&p->next, AT_ONCE)) < p->tokens;) {
        for (int64_t block = 0; block < p->blocks; block++) {
            for (int64_t token = first; token < MIN(first + AT_ONCE, p->tokens); token++) {
                const float *values =
                    (float *)(p->input->data + token * p->input->stride[1]) + block * BLOCK;
                if (p->method == DIRECT)
                    prepare_direct_block(direct_block_at(p, token, block), values);
                else if (p->method == BY_FORMS)
                    prepare_signed_block(signed_block_at(p, token, block), values);
                else
                    prepare_token_block(p->weights->type, token_block_at(p, token, block), values);
            }
        }
    }
}

// Where a block begins in a row. In a K format, it must be the first of K_BLOCKS.
INLINE size_t offset_of(int type, int64_t block) {
    return (type == TYPE_Q8_0 ? block : block / K_BLOCKS) * size_of_block(type);
}

NOT_INLINE void multiply_rows(const struct product *p, struct panel *panel,
                              struct prefetcher ahead) {
    for (int v = 0, tokens = p->tokens; v < p->vectors; v++) {
        const char *rows[LANES];
        memcpy(rows, panel->rows + v * LANES, sizeof rows);
        const struct direct_block *token = direct_block_at(p, 0, 0);
        for (size_t at = 0, end = offset_of(TYPE_Q8_0, p->blocks); at < end;
             at += sizeof(struct q8_block), token += tokens) {
            prefetch_bytes(&ahead, LANES * sizeof(struct q8_block));
            multiply_directly(panel->totals[0] + v, PANEL_VECTORS, rows, at, token, tokens);
        }
    }
}

NOT_INLINE void multiply_by_forms(const struct product *p, struct panel *panel, int64_t block,
                                  int64_t end, struct prefetcher ahead) {
    for (; block < end; block++) {
        for (int v = 0; v < PANEL_VECTORS; v++)
            write_forms(&panel->forms, v, panel->rows + v * LANES, offset_of(TYPE_Q8_0, block));
        const struct signed_block *token = signed_block_at(p, 0, block), *last = token + p->tokens;
        for (floats *totals = panel->totals[0]; token < last; token++, totals += PANEL_VECTORS) {
            prefetch_some(&ahead);
            prefetch_after(token, sizeof *token);
            multiply_forms(totals, &panel->forms, token);
        }
    }
}

// Multiply the unpacked chunk, which begins at block `first`, by one tile's tokens from `t` on.
INLINE void multiply_chunk(int type, int tokens, const struct product *p, struct panel *panel,
                           int64_t t, int64_t first, int blocks, struct prefetcher *ahead) {
    size_t tile_bytes = TILE_VECTORS * LANES * offset_of(type, TILE_BLOCKS) / TILE_BLOCKS;
    if (type != TYPE_Q8_0) tile_bytes /= 2;  // unpacking prefetched the other half
    const struct token_block *tile = token_block_at(p, t, first);
    for (int v = 0; v < p->vectors; v += TILE_VECTORS) {
        floats *stored = panel->totals[t] + v, held[TILE_TOKENS * TILE_VECTORS];
        floats *totals = TOTALS_IN_REGISTERS ? held : stored;
        int stride = TOTALS_IN_REGISTERS ? TILE_VECTORS : PANEL_VECTORS;
        if (TOTALS_IN_REGISTERS) copy_totals(tokens, held, stride, stored, PANEL_VECTORS);
        for (int b = 0; b < blocks; b++) {
            if (p->thin && t == 0) prefetch_bytes(ahead, tile_bytes);
            if (!p->thin) prefetch_some(ahead);
            if (!p->thin && v == 0) prefetch_after(tile + b * tokens, tokens * sizeof *tile);
            multiply_tile(type, tokens, totals, stride, &panel->chunk[v][b], tile + b);
        }
        if (TOTALS_IN_REGISTERS) copy_totals(tokens, stored, PANEL_VECTORS, held, stride);
    }
}

INLINE void multiply_by_tiles(int type, const struct product *p, struct panel *panel, int64_t first,
                              int64_t end, struct prefetcher ahead) {
    for (; first < end; first += TILE_BLOCKS) {
        int blocks = MIN(TILE_BLOCKS, end - first);
        for (int v = 0; v < p->vectors; v++)
            unpack(type, panel->chunk[v], panel->rows + v * LANES, offset_of(type, first), blocks,
                   p->thin ? &ahead : NULL);
        for (int64_t t = 0; t < p->tokens; t += TILE_TOKENS) {
            // This loop compiles one copy for each size of tile, with `tokens` a constant in it.
            UNROLLED for (int tokens = 1; tokens <= TILE_TOKENS; tokens++) {
                if (tokens == MIN(TILE_TOKENS, p->tokens - t))
                    multiply_chunk(type, tokens, p, panel, t, first, blocks, &ahead);
            }
        }
    }
}

static struct prefetcher prefetch_stretch(const struct product *p, int64_t row, int64_t block) {
    if (row >= p->rows) row = 0;  // there is no next, and this is harmless
    const struct tensor *weights = p->weights;
    int64_t blocks = MIN(p->stretch, p->blocks - block);
    int64_t tiles = CEIL_DIV(p->tokens, TILE_TOKENS) * p->vectors / TILE_VECTORS;
    int64_t turns = p->method == BY_TILES ? tiles : p->tokens;
    return prefetcher_for(
        weights->data + row * weights->stride[1] + offset_of(weights->type, block),
        offset_of(weights->type, blocks), weights->stride[1],
        MIN(p->vectors * LANES, p->rows - row), blocks * turns);
}

static void multiply_panels(void *job, int thread) {
    struct product *p = job;
    struct panel *panel = scratch_of(p->session, thread);
    int panel_rows = p->vectors * LANES, type = p->weights->type;
    for (int64_t row = atomic_fetch_add(&p->next, panel_rows), next_row = p->rows; row < p->rows;
         row = next_row) {
        for (int i = 0; i < panel_rows; i++)  // lanes past the last row repeat it
            panel->rows[i] = p->weights->data + MIN(row + i, p->rows - 1) * p->weights->stride[1];
        memset(panel->totals, 0, p->tokens * sizeof *panel->totals);
        for (int64_t first = 0, end; first < p->blocks; first = end) {
            end = MIN(first + p->stretch, p->blocks);
            if (end == p->blocks) next_row = atomic_fetch_add(&p->next, panel_rows);
            struct prefetcher ahead =
                end == p->blocks ? prefetch_stretch(p, next_row, 0) : prefetch_stretch(p, row, end);
            if (p->method == DIRECT)
                multiply_rows(p, panel, ahead);
            else if (!HAS_VNNI && p->method == BY_FORMS)
                multiply_by_forms(p, panel, first, end, ahead);
            else if (HAS_VNNI && type == TYPE_Q8_0)
                multiply_by_tiles(TYPE_Q8_0, p, panel, first, end, ahead);
            else if (type == TYPE_Q4_K)
                multiply_by_tiles(TYPE_Q4_K, p, panel, first, end, ahead);
            else
                multiply_by_tiles(TYPE_Q6_K, p, panel, first, end, ahead);
        }
        for (int64_t token = 0; token < p->tokens; token++)
            memcpy((float *)(p->output->data + token * p->output->stride[1]) + row,
                   panel->totals[token], MIN(panel_rows, p->rows - row) * sizeof(float));
    }
}

bool multiply(struct session *session, struct tensor *node) {
    enum method method = method_for(node->input[0]->type, node->size[1]);
    bool thin = method == DIRECT || (method == BY_TILES && node->size[1] <= THIN_TOKENS);
    struct product p = {
        .session = session,
        .weights = node->input[0],
        .input = node->input[1],
        .output = node,
        .rows = node->size[0],
        .tokens = node->size[1],
        .blocks = node->input[0]->size[0] / BLOCK,
        .vectors = thin ? TILE_VECTORS : PANEL_VECTORS,
        .stretch = thin ? node->input[0]->size[0] / BLOCK : 32,
        .thin = thin,
        .method = method,
    };
    size_t block_size = method == BY_TILES
                            ? sizeof(struct token_block)
                            : MAX(sizeof(struct direct_block), sizeof(struct signed_block));
    size_t blocks = CEIL_DIV(p.blocks, TILE_BLOCKS) * TILE_BLOCKS;
    if (!reserve(&session->activations, p.tokens * blocks * block_size) ||
        !reserve_per_thread(session, sizeof(struct panel) + p.tokens * sizeof(float[PANEL_ROWS])))
        return false;
    p.activations = session->activations.data;

    // Q, K and V have one input; so have gate and up.
    if (session->activations_of != p.input || session->activations_for != p.weights->type) {
        in_parallel(session, quantise_tokens, &p);
        session->activations_of = p.input;
        session->activations_for = p.weights->type;
        p.next = 0;
    }
    in_parallel(session, multiply_panels, &p);
    return true;
}
