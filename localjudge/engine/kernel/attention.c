// Attention over a cache that many sequences share.
//
// A token sees only a small part of such a cache, so the mask becomes a list of cells for each
// token, once for all layers. Query heads that share a key head are computed together, and a few
// tokens go through their lists side by side, so that a common prefix is read from memory once.

#include <math.h>

#include "kernel.h"
#include "simd.h"

enum {
    HEADS = 4,              // computed together; a vector of scores holds these for a few cells
    CELLS = LANES / HEADS,  // in that vector
    TILE = 8,               // tokens that go side by side
    WINDOW = 32,            // cells that each takes in turn
    HIDDEN = 0xFC00,        // minus infinity, as a 16-bit float
};

struct visible {
    int32_t count;
    int32_t cells[];  // then enough copies of the last to fill two windows
};

struct attention {
    const struct tensor *queries, *keys, *values, *mask;
    // If set, the tokens come in equal slices, and this names the cell of each of a slice's columns
    // in the mask. Otherwise column and cell are the same.
    const struct tensor *columns;
    struct tensor *output;
    float scale;
    int64_t tokens, width, group;  // `group` query heads share each key head
    int most_cells;
    const struct session *session;
    char *visible;
    size_t visible_stride;
    atomic_int_fast64_t next;
};

struct token_state {
    float queries[HEADS][MAX_HEAD_WIDTH], sums[HEADS][MAX_HEAD_WIDTH];
};

static struct visible *visible_to(const struct attention *a, int64_t token) {
    return (struct visible *)(a->visible + token * a->visible_stride);
}

static const float *query_of(const struct attention *a, int64_t token, int64_t head) {
    const size_t *stride = a->queries->stride;
    int64_t slice = token / a->queries->size[1], in_slice = token % a->queries->size[1];
    return (const float *)(a->queries->data + in_slice * stride[1] + head * stride[2] +
                           slice * stride[3]);
}

static void list_visible_cells(void *job, int thread) {
    (void)thread;
    struct attention *a = job;
    int columns = a->mask->size[0];
    for (int64_t token; (token = atomic_fetch_add(&a->next, 1)) < a->tokens;) {
        const uint16_t *mask = (const uint16_t *)(a->mask->data + token * a->mask->stride[1]);
        struct visible *list = visible_to(a, token);
        int count = 0;
        for (int first = 0; first < columns; first += 16) {
            if (first + 16 <= columns) {
                __m256i sixteen = _mm256_loadu_si256((const void *)(mask + first));
                sixteen = _mm256_cmpeq_epi16(sixteen, _mm256_set1_epi16((int16_t)HIDDEN));
                if (_mm256_movemask_epi8(sixteen) == -1) continue;
            }
            for (int column = first; column < MIN(first + 16, columns); column++) {
                list->cells[count] = column;
                count += mask[column] != HIDDEN;
            }
        }
        if (a->columns) {
            const int32_t *cell_of =
                (const int32_t *)a->columns->data + token / a->mask->size[1] * columns;
            for (int i = 0; i < count; i++) list->cells[i] = cell_of[list->cells[i]];
        }
        list->count = count;
        for (int i = 0; i < 2 * WINDOW; i++)
            list->cells[count + i] = count ? list->cells[count - 1] : 0;
    }
}

INLINE void prefetch_row(const char *row, int width) {
    for (int byte = 0; byte < 2 * width; byte += 64) _mm_prefetch(row + byte, _MM_HINT_T1);
}

static void score_window(float *scores, const struct token_state *token, const char *keys,
                         size_t stride, const int32_t *cells, int count, int width) {
    for (int first = 0; first < count; first += CELLS) {
        floats dots[CELLS * HEADS] = {0};
        UNROLLED for (int c = 0; c < CELLS; c++)
            prefetch_row(keys + cells[first + c + WINDOW] * stride, width);
        for (int i = 0; i < width; i += LANES) {
            UNROLLED for (int c = 0; c < CELLS; c++) {
                floats key = load_halves(keys + cells[first + c] * stride + 2 * i);
                UNROLLED for (int h = 0; h < HEADS; h++)
                    dots[c * HEADS + h] =
                        multiply_add(key, load_floats(token->queries[h] + i), dots[c * HEADS + h]);
            }
        }
        store_floats(scores + first * HEADS, sum_each(dots));
    }
}

// Scores in, weights that sum to 1 for each head out.
static void softmax(float *scores, int count) {
    int length = CEIL_DIV(count, CELLS) * LANES;
    for (int i = count * HEADS; i < length; i++) scores[i] = -INFINITY;
    floats most = splat(-INFINITY), total = splat(0);
    for (int i = 0; i < length; i += LANES) most = SIMD(max_ps)(most, load_floats(scores + i));
    for (int lane = HEADS; lane < LANES; lane++)
        most[lane % HEADS] = fmaxf(most[lane % HEADS], most[lane]);
    for (int lane = HEADS; lane < LANES; lane++) most[lane] = most[lane % HEADS];
    for (int i = 0; i < length; i += LANES) {
        floats weights = exponential(load_floats(scores + i) - most);
        store_floats(scores + i, weights);
        total += weights;
    }
    for (int lane = HEADS; lane < LANES; lane++) total[lane % HEADS] += total[lane];
    for (int lane = HEADS; lane < LANES; lane++) total[lane] = total[lane % HEADS];
    floats share = 1 / total;
    for (int i = 0; i < length; i += LANES)
        store_floats(scores + i, load_floats(scores + i) * share);
}

static void add_window(struct token_state *token, const float *weights, const char *values,
                       size_t stride, const int32_t *cells, int count, int width) {
    enum { VECTORS = LANES / HEADS };  // which fills half of the registers with sums
#define EACH_SUM                                        \
    UNROLLED for (int v = 0; v < VECTORS; v++) UNROLLED \
        for (int h = 0; h < HEADS; h++)
    for (int i = 0; i < width; i += VECTORS * LANES) {
        floats sums[VECTORS][HEADS];
        EACH_SUM sums[v][h] = load_floats(token->sums[h] + i + v * LANES);
        for (int c = 0; c < count; c++) {
            const char *value = values + cells[c] * stride + 2 * i;
            prefetch_row(values + cells[c + WINDOW] * stride + 2 * i, VECTORS * LANES);
            EACH_SUM sums[v][h] = multiply_add(load_halves(value + 2 * v * LANES),
                                               splat(weights[c * HEADS + h]), sums[v][h]);
        }
        EACH_SUM store_floats(token->sums[h] + i + v * LANES, sums[v][h]);
    }
#undef EACH_SUM
}

static void attend_tile(const struct attention *a, struct token_state *state, int64_t first_token,
                        int64_t key_head, int64_t first_head, int heads) {
    float *scores[TILE];
    const struct visible *lists[TILE];
    int tokens = MIN(TILE, a->tokens - first_token), width = a->width, longest = 0;
    for (int t = 0; t < tokens; t++) {
        lists[t] = visible_to(a, first_token + t);
        if (lists[t]->count > longest) longest = lists[t]->count;
        scores[t] = (float *)(state + TILE) + t * a->most_cells * HEADS;
        for (int h = 0; h < HEADS; h++) {  // a spare head repeats the last
            const float *query = query_of(a, first_token + t, first_head + MIN(h, heads - 1));
            for (int i = 0; i < width; i++) state[t].queries[h][i] = query[i] * a->scale;
            memset(state[t].sums[h], 0, width * sizeof(float));
        }
    }

#define EACH_WINDOW                              \
    for (int at = 0; at < longest; at += WINDOW) \
        for (int t = 0; t < tokens; t++)         \
            if (at < lists[t]->count)
    const char *keys = a->keys->data + key_head * a->keys->stride[2];
    EACH_WINDOW score_window(scores[t] + at * HEADS, state + t, keys, a->keys->stride[1],
                             lists[t]->cells + at, MIN(WINDOW, lists[t]->count - at), width);
    for (int t = 0; t < tokens; t++) softmax(scores[t], lists[t]->count);
    const char *values = a->values->data + key_head * a->values->stride[2];
    EACH_WINDOW add_window(state + t, scores[t] + at * HEADS, values, a->values->stride[1],
                           lists[t]->cells + at, MIN(WINDOW, lists[t]->count - at), width);
#undef EACH_WINDOW

    for (int t = 0; t < tokens; t++) {
        char *out = a->output->data + (first_token + t) * a->output->stride[2];
        for (int h = 0; h < heads; h++)
            memcpy(out + (first_head + h) * a->output->stride[1], state[t].sums[h],
                   width * sizeof(float));
    }
}

static void attend_tiles(void *job, int thread) {
    struct attention *a = job;
    int64_t tiles = CEIL_DIV(a->tokens, TILE);
    for (int64_t item; (item = atomic_fetch_add(&a->next, 1)) < tiles * a->keys->size[2];) {
        int64_t key_head = item / tiles;
        for (int64_t head = 0; head < a->group; head += HEADS)
            attend_tile(a, scratch_of(a->session, thread), item % tiles * TILE, key_head,
                        key_head * a->group + head, MIN(HEADS, a->group - head));
    }
}

bool attend(struct session *session, struct tensor *node) {
    struct attention a = {
        .session = session,
        .queries = node->input[0],
        .keys = node->input[1],
        .values = node->input[2],
        .mask = node->input[3],
        .columns = node->input[5],
        .output = node,
        .tokens = node->input[0]->size[1] * node->input[0]->size[3],
        .width = node->input[0]->size[0],
        .group = node->input[0]->size[2] / node->input[1]->size[2],
    };
    memcpy(&a.scale, node->params, sizeof a.scale);
    a.visible_stride = sizeof(struct visible) + (a.mask->size[0] + 2 * WINDOW) * sizeof(int32_t);
    if (!reserve(&session->visible_cells, a.tokens * a.visible_stride)) return false;
    a.visible = session->visible_cells.data;
    if (session->visible_cells_of != a.mask) {
        in_parallel(session, list_visible_cells, &a);
        session->visible_cells_of = a.mask;
        a.next = 0;
    }

    for (int64_t token = 0; token < a.tokens; token++) {
        int cells = CEIL_DIV(visible_to(&a, token)->count, WINDOW) * WINDOW;
        if (cells > a.most_cells) a.most_cells = cells;
    }
    size_t per_thread = TILE * (sizeof(struct token_state) + a.most_cells * HEADS * sizeof(float));
    if (!reserve_per_thread(session, per_thread)) return false;
    in_parallel(session, attend_tiles, &a);
    return true;
}
