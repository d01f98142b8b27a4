// Which cells of the KV cache each token attends to, in the order of their positions.
//
// llama.cpp puts a token in any free cell, so the order of the cells depends on what else has been
// in the cache. To learn each cell's position, the kernel does the writing to the cache too.

#include <stdlib.h>

#include "kernel.h"
#include "simd.h"

enum { HIDDEN = 0xFC00 };  // minus infinity, as a 16-bit float

static struct cache *find_cache(const struct session *session, const struct tensor *view) {
    struct cache *cache = session->caches;
    while (cache && cache->data != view->data) cache = cache->next;
    return cache;
}

bool write_cells(struct session *session, struct tensor *node) {
    const struct tensor *rows = node->input[0];
    const int64_t *cells = (const int64_t *)node->input[1]->data;
    struct cache *cache = find_cache(session, node);
    if (!cache || cache->cells != node->size[1]) {
        if (!(cache = calloc(1, sizeof *cache + node->size[1] * sizeof(int32_t)))) return false;
        cache->data = node->data;
        cache->cells = node->size[1];
        cache->next = session->caches;
        session->caches = cache;
    }
    for (int64_t token = 0; token < rows->size[1]; token++) {
        const float *from = (const float *)(rows->data + token * rows->stride[1]);
        uint16_t *to = (uint16_t *)(node->data + cells[token] * node->stride[1]);
        for (int64_t i = 0; i < rows->size[0]; i += 8)
            _mm_storeu_si128((void *)(to + i), _mm256_cvtps_ph(_mm256_loadu_ps(from + i), 0));
        int32_t position = cache->position_of[cells[token]] = session->positions[token];
        cache->last_position = MAX(cache->last_position, position);
    }
    return true;
}

struct listing {
    const struct tensor *mask;
    // If set, the tokens come in equal slices, and this names the cell of each of a slice's columns
    // in the mask. Otherwise column and cell are the same.
    const struct tensor *columns;
    const struct cache *cache;
    struct session *session;
    atomic_int_fast64_t next;
};

static void list_columns(struct visible *list, const uint16_t *mask, int columns) {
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
    list->count = count;
}

// A sequence has one cell for each position, so each cell can go straight to its place. If that
// proves untrue, the list is left as it was, and this returns false.
static bool sort_by_position(struct visible *list, const int32_t *position_of, int32_t *cell_at) {
    int32_t end = 0, count = 0;
    for (int i = 0; i < list->count; i++) end = MAX(end, position_of[list->cells[i]] + 1);
    memset(cell_at, -1, end * sizeof *cell_at);
    for (int i = 0; i < list->count; i++) {
        int32_t *place = cell_at + position_of[list->cells[i]];
        if (*place >= 0) return false;
        *place = list->cells[i];
    }
    for (int32_t position = 0; position < end; position++)
        if (cell_at[position] >= 0) list->cells[count++] = cell_at[position];
    return true;
}

static void list_for_tokens(void *job, int thread) {
    struct listing *l = job;
    int64_t columns = l->mask->size[0], slice_tokens = l->mask->size[1];
    for (int64_t token;
         (token = atomic_fetch_add(&l->next, 1)) < slice_tokens * l->mask->size[3];) {
        struct visible *list = visible_to(l->session, token);
        list_columns(list, (const uint16_t *)(l->mask->data + token * l->mask->stride[1]), columns);
        if (l->columns) {
            const int32_t *cell_of = (int32_t *)l->columns->data + token / slice_tokens * columns;
            for (int i = 0; i < list->count; i++) list->cells[i] = cell_of[list->cells[i]];
        }
        int32_t *scratch = scratch_of(l->session, thread);
        if (!l->cache || !sort_by_position(list, l->cache->position_of, scratch))
            l->session->varies = true;
        for (int i = 0; i < 2 * WINDOW; i++)
            list->cells[list->count + i] = list->count ? list->cells[list->count - 1] : 0;
    }
}

bool list_visible_cells(struct session *session, const struct tensor *attention) {
    struct listing l = {.session = session,
                        .mask = attention->input[3],
                        .columns = attention->input[5],
                        .cache = find_cache(session, attention->input[1])};
    if (session->visible_cells_of == l.mask) return true;  // the layers share a mask
    session->visible_stride =
        sizeof(struct visible) + (l.mask->size[0] + 2 * WINDOW) * sizeof(int32_t);
    if (!reserve(&session->visible_cells,
                 l.mask->size[1] * l.mask->size[3] * session->visible_stride) ||
        !reserve_per_thread(session, l.cache ? (l.cache->last_position + 1) * sizeof(int32_t) : 0))
        return false;
    in_parallel(session, list_for_tokens, &l);
    session->visible_cells_of = l.mask;
    return true;
}
