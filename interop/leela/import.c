#include "interop/leela/import.h"

#include "base/file.h"
#include "formats/leelaz.h"

#include <stdlib.h>

#define UNIT "batch_norm = true\naffine = shift\nupdate_rate = 0.01\ninit = leela\nactivation = relu\n"

static void print_config(FILE *out, const LeelazNet *net) {
    fprintf(out,
            "; A Leela Zero network with %zu residual blocks of %zu filters, and the recipe for self-play data.\n"
            "; The weights stay in their file: ctrain -c THIS.ini -w WEIGHTS --data CHUNKS\n\n"
            "[train]\nbatch_size = 512\nmicro_batches = 4\nlearning_rate = 0.02\nmomentum = 0.9\nnesterov = true\n"
            "weight_decay = 0.0001\ntest_every = 2000\n\n"
            "[data]\nformat = leela\nshape = 18x19x19\ntest_limit = 102400\n%s\n",
            net->blocks, net->filters, net->version == 2 ? "value_for = black\n" : "");
    fprintf(out, "[stem]\ntype = conv\nfilters = %zu\nkernel = 3\npad = same\n" UNIT "\n", net->filters);
    if (net->blocks)
        fprintf(out,
                "[tower]\ntype = residual\nblocks = %zu\nfilters = %zu\naffine = shift\nupdate_rate = 0.01\n"
                "init = leela\n\n",
                net->blocks, net->filters);
    fprintf(out,
            "[policy_conv]\ntype = conv\nfilters = 2\nkernel = 1\n" UNIT "\n"
            "[policy_logits]\ntype = dense\nunits = 362\ninit = leela\n\n"
            "[policy_loss]\ntype = softmax_loss\ntarget = policy\n\n"
            "[accuracy]\ntype = accuracy\ntarget = policy\n\n"
            "[value_conv]\ntype = conv\ninput = %s\nfilters = 1\nkernel = 1\n" UNIT "\n"
            "[value_hidden]\ntype = dense\nunits = 256\ninit = leela\nactivation = relu\n\n"
            "[value]\ntype = dense\nunits = 1\ninit = leela\nactivation = tanh\n\n"
            "[value_loss]\ntype = mse_loss\ntarget = winner\n",
            net->blocks ? "tower" : "stem");
}

char *leela_import(const char *path, const char *folder, Error *error) {
    (void)folder;
    LeelazNet net;
    if (!leelaz_read(path, &net, error))
        return NULL;
    free(net.values);
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (out) {
        print_config(out, &net);
        text = memstream_finish(out, &text);
    }
    return allocated_or_fail(text, error);
}
