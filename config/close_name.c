#include "config/close_name.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define SEPARATORS "_-. "

enum { LONGEST_NAME = 64, NOT_CLOSE = 1000 };

// A name in lower case, without its separators.
typedef struct {
    char letters[LONGEST_NAME];
    size_t length;
} BareName;

static BareName bare_name(const char *name) {
    BareName bare = {0};
    for (; *name && bare.length < LONGEST_NAME; name++)
        if (!strchr(SEPARATORS, *name))
            bare.letters[bare.length++] = (char)tolower((unsigned char)*name);
    return bare;
}

// Edits between two names, where swapping neighbours is one edit.
static size_t edit_distance(const BareName *from, const BareName *to) {
    const char *a = from->letters, *b = to->letters;
    uint8_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= from->length; i++) {
        for (size_t j = 0; j <= to->length; j++) {
            size_t best = i + j;
            if (i && j) {
                const size_t differs = a[i - 1] != b[j - 1];
                best = min_size(cost[i - 1][j - 1] + differs, min_size(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_size(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[from->length][to->length];
}

// Whether `word` is what PyTorch, Keras or Caffe call `candidate`.
static bool is_foreign_name(const char *word, const char *candidate) {
    static const struct {
        const char *ours, *theirs[5];
    } names[] = {
        {"batch_norm", {"bn"}},
        {"beta2", {"rho", "rms_decay", "momentum2"}},
        {"clip_norm", {"clip_gradients", "grad_clip", "max_norm"}},
        {"config", {"solver", "model"}},
        {"conv_transpose", {"ConvTranspose2d", "Deconvolution", "deconv", "transposed_conv"}},
        {"dense", {"linear", "fc", "InnerProduct", "fully_connected"}},
        {"device", {"gpu", "cpu", "cuda"}},
        {"factor", {"scale_factor"}},
        {"filters", {"out_channels", "channels", "num_output"}},
        {"huber_loss", {"smooth_l1_loss", "SmoothL1Loss"}},
        {"input", {"bottom"}},
        {"learning_rate", {"lr", "base_lr"}},
        {"learning-rate", {"lr"}},
        {"output_pad", {"output_padding"}},
        {"predict", {"infer", "classify"}},
        {"rate", {"p", "dropout_ratio"}},
        {"resume", {"snapshot", "restore", "continue"}},
        {"schedule", {"lr_policy"}},
        {"silu", {"swish"}},
        {"softmax_loss", {"cross_entropy", "CrossEntropyLoss", "SoftmaxWithLoss"}},
        {"steps", {"max_iter", "iterations"}},
        {"test", {"eval", "evaluate", "val", "validation"}},
        {"units", {"out_features", "outputs", "num_output", "classes"}},
        {"upsample", {"interpolate", "resize", "upsampling"}},
        {"version", {"v"}},
        {"weight_decay", {"wd", "l2"}},
    };
    for (size_t i = 0; i < LENGTH(names); i++)
        for (const char *const *other = names[i].theirs; *other; other++)
            if (strcasecmp(word, *other) == 0 && strcmp(candidate, names[i].ours) == 0)
                return true;
    return false;
}

// Whether `part`, of three letters or more, begins `name` or one of its words: pad in padding, crop in random_crop.
static bool begins_a_word(const char *part, const char *name) {
    const size_t length = strlen(part);
    for (const char *word = name; length >= 3 && *word; word += strspn(word, SEPARATORS)) {
        if (strncasecmp(word, part, length) == 0)
            return true;
        word += strcspn(word, SEPARATORS);
    }
    return false;
}

// Lower is nearer. A typo is one edit, or two from eight letters on: more would turn one word into another.
static size_t name_distance(const char *word, const char *candidate) {
    const BareName a = bare_name(word), b = bare_name(candidate);
    const size_t edits = edit_distance(&a, &b);
    const size_t shorter = min_size(a.length, b.length);
    if (edits == 0)
        return 0;
    if (is_foreign_name(word, candidate))
        return 1;
    if ((edits == 1 && a.length + b.length >= 5) || (edits == 2 && shorter >= 8))
        return 1 + edits;
    return begins_a_word(word, candidate) || begins_a_word(candidate, word) ? 3 + edits : NOT_CLOSE;
}

const char *close_name(const char *word, const char *const *candidates, size_t count) {
    const char *nearest = NULL;
    size_t least = NOT_CLOSE;
    for (size_t i = 0; i < count; i++) {
        const size_t distance = name_distance(word, candidates[i]);
        if (distance < least) {
            nearest = candidates[i];
            least = distance;
        }
    }
    return nearest;
}
