// Offers the kernel's operations to llama.cpp, as a ggml accelerator that works on the CPU's
// memory.
//
// This file is built for any x86-64 processor. Nothing else is called until it has checked that
// this one has the instructions.

#include <cpuid.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif
#define UNUSED __attribute__((unused))

static struct ggml_functions ggml;

// llama.cpp offers every context to every accelerator. Only a thread that has asked gets ours.
static _Thread_local struct session *active;

bool reserve(struct scratch *scratch, size_t size) {
    if (size <= scratch->size) return true;
    free(scratch->allocation);
    scratch->allocation = malloc(size + 63);
    scratch->data = (char *)(((uintptr_t)scratch->allocation + 63) & ~(uintptr_t)63);
    scratch->size = scratch->allocation ? size : 0;
    return scratch->allocation != NULL;
}

// A core's prefetcher runs on well past the end of what it reads. With no gap, it takes lines that
// the next core is writing, which on Zen 3 makes a step of 30 tokens a third slower.
bool reserve_per_thread(struct session *session, size_t size) {
    enum { GAP = 1 << 16 };
    session->thread_stride = CEIL_DIV(size, 64) * 64 + GAP;
    return reserve(&session->per_thread, session->threads * session->thread_stride - GAP);
}

// The kernel has no threads of its own. It has ggml compute a graph whose one node calls back here.
void in_parallel(struct session *session, void (*task)(void *, int), void *job) {
    session->task = task;
    session->job = job;
    ggml.backend_graph_compute(session->cpu_backend, session->task_graph);
}

EXPORT void kernel_run_task(UNUSED struct tensor *node, int thread, UNUSED int threads,
                            struct session *session) {
    session->task(session->job, thread);
}

static bool is(const struct tensor *node, const char *op) {
    return !strcmp(ggml.op_name(node->op), op);
}

// Whether it has this type, at most this many dimensions, and rows without gaps.
static bool is_plain(const struct tensor *tensor, int type, int dimensions) {
    if (!tensor || tensor->type != type) return false;
    for (int i = dimensions; i < 4; i++)
        if (tensor->size[i] != 1) return false;
    return tensor->stride[0] == size_of_block(type);
}

static bool can_multiply(const struct tensor *node) {
    const struct tensor *weights = node->input[0];
    int type = weights->type;
    bool repacked = weights->extra, another_operation = node->params[1];
    return (type == TYPE_Q8_0 || type == TYPE_Q4_K || type == TYPE_Q6_K) && !repacked &&
           !another_operation && is_plain(weights, type, 2) &&
           is_plain(node->input[1], TYPE_F32, 2) && is_plain(node, TYPE_F32, 2);
}

static bool can_attend(const struct tensor *node) {
    const struct tensor *queries = node->input[0], *keys = node->input[1], *values = node->input[2];
    const struct tensor *mask = node->input[3], *sinks = node->input[4];
    bool alibi_or_cap = node->params[1] || node->params[2];
    return !sinks && !alibi_or_cap && is_plain(queries, TYPE_F32, 4) &&
           is_plain(keys, TYPE_F16, 3) && is_plain(values, TYPE_F16, 3) &&
           is_plain(mask, TYPE_F16, 4) && is_plain(node, TYPE_F32, 4) &&
           mask->size[1] == queries->size[1] && mask->size[2] == 1 &&
           mask->size[3] == queries->size[3] && queries->size[0] % 16 == 0 &&
           queries->size[0] <= MAX_HEAD_WIDTH && values->size[0] == queries->size[0] &&
           values->size[2] == keys->size[2];
}

static bool can_write_cells(const struct tensor *node) {
    const struct tensor *rows = node->input[0];
    return is_plain(node, TYPE_F16, 2) && is_plain(rows, TYPE_F32, 2) &&
           is_plain(node->input[1], TYPE_I64, 1) && rows->size[0] % 8 == 0 &&
           rows->size[1] == active->tokens;
}

typedef bool operation(struct session *, struct tensor *);

static operation *operation_for(const struct tensor *node) {
    if (!active) return NULL;
    if (is(node, "MUL_MAT") && can_multiply(node)) return multiply;
    if (is(node, "FLASH_ATTN_EXT") && can_attend(node)) return attend;
    if (is(node, "SET_ROWS") && can_write_cells(node)) return write_cells;
    if (is(node, "MUL_MAT") || is(node, "MUL_MAT_ID") || is(node, "FLASH_ATTN_EXT"))
        active->varies = true;  // llama.cpp will do it
    return NULL;
}

static bool supports(UNUSED struct device *device, const struct tensor *node) {
    return operation_for(node);
}

static int compute(UNUSED struct backend *backend, void *graph) {
    for (int i = 0; i < ggml.graph_n_nodes(graph); i++) {
        struct tensor *node = ggml.graph_node(graph, i);
        bool empty = !(node->size[0] && node->size[1] && node->size[2]);
        bool only_a_view = is(node, "RESHAPE") || is(node, "VIEW") || is(node, "PERMUTE") ||
                           is(node, "TRANSPOSE") || is(node, "NONE");
        if (empty || only_a_view || !(node->flags & FLAG_COMPUTE)) continue;
        operation *run = operation_for(node);
        if (!run) return STATUS_FAILED;
        if (!run(active, node)) return STATUS_NO_MEMORY;
        active->products += run == multiply;
        active->attentions += run == attend;
    }
    return STATUS_OK;
}

static const char NAME[] = "localjudge";
static const char *backend_name(UNUSED struct backend *backend) { return NAME; }
static const char *device_name(UNUSED struct device *device) { return NAME; }
static const char *registration_name(UNUSED struct registration *registration) { return NAME; }
static void keep(UNUSED struct backend *backend) {}
static void no_memory(UNUSED struct device *device, size_t *free, size_t *total) {
    *free = *total = 0;
}
static int device_type(UNUSED struct device *device) { return DEVICE_ACCELERATOR; }
static void *buffer_type(UNUSED struct device *device) { return ggml.backend_cpu_buffer_type(); }
static bool reads(UNUSED struct device *device, void *type) {
    return ggml.backend_buft_is_host(type);
}
static size_t one(UNUSED struct registration *registration) { return 1; }

static void properties(UNUSED struct device *device, struct device_properties *out) {
    *out = (struct device_properties){
        .name = NAME, .description = NAME, .type = DEVICE_ACCELERATOR, .mmap = true};
}

// It has no state, so one serves every context.
static struct backend *start(struct device *device, UNUSED const char *parameters) {
    static const uint8_t guid[16] = "localjudge-q8-0";
    static struct backend backend = {
        .guid = guid, .name = backend_name, .free = keep, .compute = compute};
    backend.device = device;
    return &backend;
}

static struct device *device_at(struct registration *registration, UNUSED size_t index) {
    static struct device device = {
        .name = device_name,
        .description = device_name,
        .memory = no_memory,
        .type = device_type,
        .properties = properties,
        .start = start,
        .buffer_type = buffer_type,
        .supports = supports,
        .supports_buffer_type = reads,
    };
    device.registration = registration;
    return &device;
}

EXPORT struct registration *kernel_registration(const struct ggml_functions *functions) {
    static struct registration registration = {.api_version = BACKEND_API_VERSION,
                                               .name = registration_name,
                                               .device_count = one,
                                               .device = device_at};
    ggml = *functions;
    return &registration;
}

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// Not __builtin_cpu_supports: in a DLL that Zig has linked, it says no to everything.
EXPORT bool kernel_runs_here(void) {
    unsigned a, b, c, d, saved;  // saved: the registers that the system keeps across a switch
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return false;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has_all(saved, 0x06) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
        return false;
#ifdef KERNEL_AVX512
    if (!has_all(saved, 0xe0) || !has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512VL))
        return false;
#endif
#if !defined KERNEL_VNNI || defined ADD_FOUR_PRODUCTS
    return true;
#elif defined KERNEL_AVX512
    return c & bit_AVX512VNNI;
#else
    enum { AVX_VNNI = 1 << 4 };
    return a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & AVX_VNNI);
#endif
}

// Its family, model and stepping.
EXPORT unsigned kernel_processor(void) {
    unsigned a = 0, b, c, d;
    __get_cpuid(1, &a, &b, &c, &d);
    return a;
}

EXPORT size_t kernel_tensor_size(void) { return sizeof(struct tensor); }

EXPORT struct session *kernel_open(void *cpu_backend, void *task_graph, int threads) {
    struct session *session = malloc(sizeof *session);
    if (session)
        *session = (struct session){
            .cpu_backend = cpu_backend, .task_graph = task_graph, .threads = threads};
    return session;
}

// Call before each step, on the thread that computes it, and with no session afterwards.
EXPORT void kernel_activate(struct session *session, const int32_t *positions, int tokens) {
    if (!(active = session)) return;
    session->activations_of = session->visible_cells_of = NULL;
    session->positions = positions;
    session->tokens = tokens;
}

EXPORT bool kernel_varies(const struct session *session) { return session->varies; }
EXPORT int64_t kernel_products(const struct session *session) { return session->products; }
EXPORT int64_t kernel_attentions(const struct session *session) { return session->attentions; }

EXPORT void kernel_close(struct session *session) {
    for (struct cache *cache = session->caches, *next; cache; cache = next) {
        next = cache->next;
        free(cache);
    }
    free(session->per_thread.allocation);
    free(session->activations.allocation);
    free(session->visible_cells.allocation);
    free(session);
}
