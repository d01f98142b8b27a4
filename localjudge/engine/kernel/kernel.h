// What the backend and its operations share.
#pragma once

#include <stdatomic.h>

#include "ggml_abi.h"

enum {
    MAX_HEAD_WIDTH = 256,
    WINDOW = 64,      // cells that attention takes at a time
    PANEL_ROWS = 64,  // rows of weights that a product takes at a time
};

struct scratch {
    void *allocation;
    char *data;  // aligned to a cache line
    size_t size;
};

// One layer's keys or values.
struct cache {
    struct cache *next;
    const char *data;
    int32_t cells, last_position;
    int32_t position_of[];  // the token in each cell
};

// The cells that one token attends to.
struct visible {
    int32_t count;
    int32_t cells[];  // then enough copies of the last to fill two windows
};

// The kernel's state for one llama.cpp context.
struct session {
    void *cpu_backend, *task_graph;
    int threads;
    void (*task)(void *job, int thread);
    void *job;

    const int32_t *positions;  // of this step's tokens
    int64_t tokens;
    struct cache *caches;

    size_t thread_stride, visible_stride;
    struct scratch per_thread, activations, visible_cells;
    // What the last two were made from, so that one step does not make them twice.
    const struct tensor *activations_of, *visible_cells_of;
    int activations_for;  // a type of weights

    int64_t products, attentions;
    atomic_bool varies;  // the order of some sum has depended on the batch
};

// False if memory ran out. Growing loses the contents.
bool reserve(struct scratch *scratch, size_t size);

// The same, for memory that each thread has to itself.
bool reserve_per_thread(struct session *session, size_t size);

static inline void *scratch_of(const struct session *session, int thread) {
    return session->per_thread.data + thread * session->thread_stride;
}

static inline struct visible *visible_to(const struct session *session, int64_t token) {
    return (struct visible *)(session->visible_cells.data + token * session->visible_stride);
}

// Run a task once on each of llama.cpp's own threads, and wait for them all.
void in_parallel(struct session *session, void (*task)(void *job, int thread), void *job);

// These return false if memory ran out.
bool multiply(struct session *session, struct tensor *node);
bool attend(struct session *session, struct tensor *node);
bool write_cells(struct session *session, struct tensor *node);
bool list_visible_cells(struct session *session, const struct tensor *attention);

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
