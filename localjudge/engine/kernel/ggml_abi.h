// The little of ggml's binary interface that the kernel relies on, as it is in
// llama-cpp-python 0.3.38. The kernel is loaded into no other version.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TYPE_F32 = 0, TYPE_F16 = 1, TYPE_Q8_0 = 8, TYPE_Q4_K = 12, TYPE_Q6_K = 14, TYPE_I64 = 27 };
enum { FLAG_COMPUTE = 16 };
enum { STATUS_NO_MEMORY = -2, STATUS_FAILED = -1, STATUS_OK = 0 };
enum { DEVICE_ACCELERATOR = 3 };
enum { BACKEND_API_VERSION = 3 };

enum { BLOCK = 32 };
struct q8_block {
    uint16_t scale;  // a 16-bit float
    int8_t values[BLOCK];
};

// The K formats hold eight blocks together, with small integers that multiply the common scale.
enum { K_BLOCKS = 8 };
struct q4_k_block {
    uint16_t scale, minimum;
    uint8_t block_scales[12];  // eight scales and eight minimums, of six bits each
    uint8_t values[K_BLOCKS * BLOCK / 2];
};
struct q6_k_block {
    uint8_t low_bits[K_BLOCKS * BLOCK / 2], high_bits[K_BLOCKS * BLOCK / 4];
    int8_t half_block_scales[2 * K_BLOCKS];
    uint16_t scale;
};

// In bytes. A type that is not quantised has blocks of one number.
static inline size_t size_of_block(int type) {
    return type == TYPE_Q8_0   ? sizeof(struct q8_block)
           : type == TYPE_Q4_K ? sizeof(struct q4_k_block)
           : type == TYPE_Q6_K ? sizeof(struct q6_k_block)
           : type == TYPE_F16  ? 2
           : type == TYPE_F32  ? 4
                               : 8;
}

enum { MAX_INPUTS = 10 };
struct tensor {
    int type;
    void *buffer;
    int64_t size[4];
    size_t stride[4];  // in bytes
    int op;
    int32_t params[16];
    int32_t flags;
    struct tensor *input[MAX_INPUTS];
    struct tensor *view_of;
    size_t view_offset;
    char *data;
    char name[64];
    void *extra;
    char padding[8];
};

// Slots named `optional` are functions that a backend may leave out.
struct backend {
    const uint8_t *guid;
    const char *(*name)(struct backend *);
    void (*free)(struct backend *);
    void *optional_transfers_and_plans[10];
    int (*compute)(struct backend *, void *graph);
    void *optional_events_and_optimiser[3];
    struct device *device;
    void *context;
};

struct device_properties {
    const char *name, *description;
    size_t free_memory, total_memory;
    int type;
    const char *id;
    bool asynchronous, host_buffer, buffer_from_host_pointer, events, mmap;
};

struct device {
    const char *(*name)(struct device *);
    const char *(*description)(struct device *);
    void (*memory)(struct device *, size_t *free, size_t *total);
    int (*type)(struct device *);
    void (*properties)(struct device *, struct device_properties *);
    struct backend *(*start)(struct device *, const char *parameters);
    void *(*buffer_type)(struct device *);
    void *optional_buffers[2];
    bool (*supports)(struct device *, const struct tensor *node);
    bool (*supports_buffer_type)(struct device *, void *buffer_type);
    void *optional_offload_and_events[4];
    struct registration *registration;
    void *context;
};

struct registration {
    int api_version;
    const char *(*name)(struct registration *);
    size_t (*device_count)(struct registration *);
    struct device *(*device)(struct registration *, size_t index);
    void *optional_lookup;
    void *context;
};

// Handed over by Python, so that the kernel links against nothing and cannot reach the wrong copy
// of ggml.
struct ggml_functions {
    int (*graph_n_nodes)(void *graph);
    struct tensor *(*graph_node)(void *graph, int index);
    const char *(*op_name)(int op);
    void *(*backend_cpu_buffer_type)(void);
    bool (*backend_buft_is_host)(void *buffer_type);
    int (*backend_graph_compute)(void *backend, void *graph);
};
