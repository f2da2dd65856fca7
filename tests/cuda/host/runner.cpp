// Runs a kernel's blocks one after another on the calling thread, and gives them guarded memory.
//
// The threads of a block are fibres, each of which runs from one barrier to the next. They take
// their turns upwards in one block and downwards in the next, so a missing barrier shows.

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

const unsigned MAX_THREADS = 1024, MAX_SHARED = 256 << 10, STACK = 256 << 10, POISON = 0xa5;

struct Index { unsigned x; } threadIdx, blockIdx;
alignas(16) unsigned char shared[MAX_SHARED];

// `swapcontext` makes a system call, so it only starts a fibre, and these jumps do the rest.
typedef void* Jump[5];
static Jump scheduler, fibres[MAX_THREADS];
static bool is_started[MAX_THREADS];
static unsigned waiting;
static void (*kernel)(const void*);
static const void* frame;

[[gnu::noinline]] static void jump(Jump to) { __builtin_longjmp(to, 1); }
[[gnu::noinline]] static void pass(Jump from, Jump to) {
    if (!__builtin_setjmp(from)) jump(to);
}

void __syncthreads() {
    waiting++;
    pass(fibres[threadIdx.x], scheduler);
}

static void fibre() {
    for (;;) {
        kernel(frame);
        pass(fibres[threadIdx.x], scheduler);
    }
}

[[gnu::noinline]] static void start() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK), 0, STACK};
    makecontext(&context, fibre, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

extern "C" const char* launch(void (*entry)(const void*), const void* words, unsigned blocks,
                              unsigned threads, unsigned shared_bytes) {
    if (!blocks || threads > MAX_THREADS || shared_bytes + 64 > MAX_SHARED) return "a bad launch";
    kernel = entry, frame = words;
    for (blockIdx.x = blocks; blockIdx.x--;) {
        memset(shared, POISON, shared_bytes + 64);
        do {
            waiting = 0;
            for (unsigned turn = 0; turn < threads; turn++) {
                threadIdx.x = blockIdx.x % 2 ? turn : threads - 1 - turn;
                if (is_started[threadIdx.x]) pass(scheduler, fibres[threadIdx.x]);
                else is_started[threadIdx.x] = true, start();
            }
            if (waiting % threads) return "only some threads of a block reach a barrier";
        } while (waiting);
        for (unsigned at = shared_bytes; at < shared_bytes + 64; at++) {
            if (shared[at] != POISON) return "a kernel writes past its shared memory";
        }
    }
    return nullptr;
}

static size_t page = getpagesize();
static size_t pages(size_t bytes) { return (bytes + page - 1) / page * page; }

// Memory between two pages that trap. In turn, it starts at the first and ends at the second.
extern "C" char* allocate(size_t bytes, bool at_end) {
    char* all = (char*)mmap(nullptr, pages(bytes) + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED || mprotect(all + page, pages(bytes), PROT_READ | PROT_WRITE)) abort();
    memset(all + page, POISON, pages(bytes));
    return all + page + (at_end ? pages(bytes) - bytes : 0);
}

extern "C" void release(char* memory, size_t bytes) {
    munmap(memory - (size_t)memory % page - page, pages(bytes) + 2 * page);
}
