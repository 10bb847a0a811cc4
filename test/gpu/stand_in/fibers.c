// makecontext only gives each fiber its stack. swapcontext would make a system call at each of a test's hundred million
// turns, and the C library's longjmp may refuse another stack, so the turns use the compiler's.
#include "test/gpu/stand_in/fibers.h"

#include <stdbool.h>
#include <stdlib.h>
#include <ucontext.h>

// ASan would take a jump for an exception, and try to clean the stack that it leaves.
#define JUMPS __attribute__((noinline, no_sanitize_address))

typedef void *Place[5];

typedef struct {
    max_align_t stack[1024];
    Place place;
    bool exists;
} Fiber;

static Fiber fibers[MAX_FIBERS], *current;
static Place caller;
static void (*next_work)(void);

JUMPS static void jump(Place to) {
    __builtin_longjmp(to, 1);
}

JUMPS void fiber_yield(void) {
    if (!__builtin_setjmp(current->place))
        jump(caller);
}

static void serve(void) {
    for (;;) {
        next_work();
        fiber_yield();
    }
}

// If it could return, clang would make it a tail call, which ends the frame that the fiber jumps back to.
JUMPS _Noreturn static void create(Fiber *fiber) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = sizeof fiber->stack};
    makecontext(&context, serve, 0);
    fiber->exists = true;
    setcontext(&context);
    abort();
}

JUMPS void fiber_resume(size_t index, void (*work)(void)) {
    current = &fibers[index];
    next_work = work;
    if (__builtin_setjmp(caller))
        return;
    if (current->exists)
        jump(current->place);
    else
        create(current);
}
