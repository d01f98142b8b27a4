// What the backend and its two operations share.
#pragma once

#include <stdatomic.h>

#include "ggml_abi.h"

enum { MAX_HEAD_WIDTH = 256 };

struct scratch {
    void *allocation;
    char *data;  // aligned to a cache line
    size_t size;
};

// The kernel's state for one llama.cpp context.
struct session {
    void *cpu_backend, *task_graph;
    int threads;
    void (*task)(void *job, int thread);
    void *job;

    size_t thread_stride;
    struct scratch per_thread, activations, visible_cells;
    // What the last two were made from, so that one step does not make them twice.
    const struct tensor *activations_of, *visible_cells_of;

    int64_t products, attentions;
};

// False if memory ran out. Growing loses the contents.
bool reserve(struct scratch *scratch, size_t size);

// The same, for memory that each thread has to itself.
bool reserve_per_thread(struct session *session, size_t size);

static inline void *scratch_of(const struct session *session, int thread) {
    return session->per_thread.data + thread * session->thread_stride;
}

// Run a task once on each of llama.cpp's own threads, and wait for them all.
void in_parallel(struct session *session, void (*task)(void *job, int thread), void *job);

bool multiply(struct session *session, struct tensor *node);
bool attend(struct session *session, struct tensor *node);

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
