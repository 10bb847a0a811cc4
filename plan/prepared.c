#include "plan/prepared.h"

#include "plan/tuner/problem.h"

// Beside more pixels than this, the work on the weights is a few percent at most.
enum { MOST_PIXELS = 1024 };

bool prepared_is_wanted(const Program *program, const ConvCall *call) {
    return program->prepares && call_runs_in_steps(program, call) &&
           call->problem->shape.batch * shape_pixels(call->problem->shape.out) <= MOST_PIXELS;
}

size_t prepared_lay_out(const Program *program, char *memory, size_t room) {
    size_t used = 0;
    for (size_t i = 0; program->prepares && i < program_call_count(program); i++) {
        ConvCall *call = &program->calls[i];
        const size_t bytes =
            prepared_is_wanted(program, call) ? round_up(call->chosen->prepared_bytes, DEVICE_ALIGNMENT) : 0;
        if (bytes == 0 || bytes > room - used)
            continue;
        call->prepared = memory ? memory + used : NULL;
        used += bytes;
    }
    return used;
}

void prepared_forget(const Program *program) {
    for (size_t i = 0; program->prepares && i < program_call_count(program); i++)
        program->calls[i].is_prepared = false;
}
