// Asks for the next stretch of weights a few lines at a time, while this one is multiplied.
// Otherwise a thin batch would wait for memory, then compute, and never do both.
#pragma once

#include "kernel.h"
#include "simd.h"

struct prefetcher {
    uintptr_t address, row_end;
    size_t row_bytes, row_stride;
    int rows_left, lines_per_turn;
};

// `turns` is about how often prefetch_some will be called.
INLINE struct prefetcher prefetcher_for(const char *start, size_t row_bytes, size_t row_stride,
                                        int rows, int64_t turns) {
    return (struct prefetcher){
        .address = (uintptr_t)start & -CACHE_LINE,
        .row_end = (uintptr_t)start + row_bytes,
        .row_bytes = row_bytes,
        .row_stride = row_stride,
        .rows_left = rows,
        .lines_per_turn = CEIL_DIV(rows * (row_bytes / CACHE_LINE + 1), turns),
    };
}

INLINE void prefetch_some(struct prefetcher *ahead) {
    for (int i = 0; ahead->rows_left && i < ahead->lines_per_turn; i++) {
        _mm_prefetch((const char *)ahead->address, _MM_HINT_T1);
        if ((ahead->address += CACHE_LINE) < ahead->row_end) continue;
        ahead->row_end += ahead->row_stride;
        ahead->address = (ahead->row_end - ahead->row_bytes) & -CACHE_LINE;
        ahead->rows_left--;
    }
}

// The same with less work, when the stretch is whole rows, which follow each other.
INLINE void prefetch_bytes(struct prefetcher *ahead, size_t bytes) {
    UNROLLED for (size_t i = 0; i < bytes; i += CACHE_LINE)
        _mm_prefetch((const char *)(ahead->address + i), _MM_HINT_T1);
    ahead->address += bytes;
}

// Asks for the activations that will be read soon after these.
INLINE void prefetch_after(const void *activations, size_t size) {
    enum { DISTANCE = 1024 };
    UNROLLED for (size_t i = 0; i < size; i += CACHE_LINE)
        _mm_prefetch((const char *)((uintptr_t)activations + DISTANCE + i), _MM_HINT_T0);
}
