// The instructions that the kernel's Q8_0 product multiplies with, alone in a loop: no memory, no
// scales. It is compiled with a variant's flags.
//
// Each step is taken on every chain before the next, which is faster than one chain after another.
// The registers are fixed, because GCC would add copies. Either would lower the ceiling.

#include "simd.h"

#ifdef KERNEL_AVX512
#define V "%%zmm"
#define ENCODING ""
#else
#define V "%%ymm"
#define ENCODING "%{vex%} "
#endif

// Repeats an instruction for each of 12 registers, which it calls \n.
enum { CHAINS = 12 };
#define EACH_CHAIN(instruction) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr\n"

#ifdef KERNEL_VNNI
#define ROUND EACH_CHAIN(ENCODING "vpdpbusd " V "12, " V "13, " V "\\n")
#else
#define ROUND                                           \
    EACH_CHAIN("vpmaddubsw " V "12, " V "13, " V "\\n") \
    EACH_CHAIN("vpmaddwd " V "12, " V "\\n, " V "\\n")  \
    EACH_CHAIN("vpaddd " V "12, " V "\\n, " V "\\n")
#endif

// Returns the operations done: a multiplication and an addition for each pair of bytes.
int64_t run_ceiling(int64_t rounds) {
    int64_t left = rounds;
    __asm__ volatile("1:\n" ROUND "dec %0; jnz 1b; vzeroupper"
                     : "+r"(left)
                     :
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                       "xmm9", "xmm10", "xmm11");
    return rounds * CHAINS * 2 * sizeof(ints);
}
