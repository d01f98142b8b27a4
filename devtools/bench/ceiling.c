// The instructions that the kernel's Q8_0 product multiplies with, alone in a loop: no memory, no
// scales. It is compiled with a variant's flags.

#include "tile.h"

enum { CHAINS = 12 };

// Returns the operations done: a multiplication and an addition for each pair of bytes.
int64_t run_ceiling(int64_t rounds) {
    ints sums[CHAINS] = {0}, a = splat_byte(3), b = splat_byte(5);
    __asm__("" : "+v"(a), "+v"(b));
    for (int64_t round = 0; round < rounds; round++) {
        UNROLLED for (int i = 0; i < CHAINS; i++) {
#ifdef KERNEL_VNNI
            ADD_FOUR_PRODUCTS(sums[i], a, b);
#else
            ints products;
            __asm__ volatile("vpmaddubsw %2, %3, %1; vpmaddwd %2, %1, %1; vpaddd %1, %0, %0"
                             : "+v"(sums[i]), "=&v"(products)
                             : "v"(a), "v"(b));
#endif
        }
    }
    UNROLLED for (int i = 0; i < CHAINS; i++) __asm__ volatile("" : : "v"(sums[i]));
    return rounds * CHAINS * 2 * sizeof(ints);
}
