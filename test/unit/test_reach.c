// A tile with the halo that net_reach asks for gives the whole image's output.
#include "base/log.h"
#include "base/random.h"
#include "net/reach.h"
#include "test/support/rig.h"

#include <stdarg.h>

enum { NETS = 200, MOST_DEPTH = 2, MOST_LENGTH = 512 };

// A random net for images of one row or one column. Its sections are numbered, as [n1].
typedef struct {
    uint64_t seed, draws;
    ImageAxis axis;
    size_t sections;
    char text[8192];
} Draft;

typedef struct {
    char text[48];
} Value;

static size_t draw(Draft *draft, size_t least, size_t most) {
    return least + random_below(draft->seed, draft->draws++, most - least + 1);
}

static Value pair(const Draft *draft, size_t along, size_t across) {
    Value value;
    const bool rows = draft->axis == ALONG_HEIGHT;
    snprintf(value.text, sizeof value.text, "%zux%zu", rows ? along : across, rows ? across : along);
    return value;
}

static Value sides(const Draft *draft, size_t start, size_t end) {
    Value value;
    snprintf(value.text, sizeof value.text, draft->axis == ALONG_HEIGHT ? "%zu,0,%zu,0" : "0,%zu,0,%zu", start, end);
    return value;
}

PRINTF_LIKE(2) static void add(Draft *draft, const char *format, ...) {
    size_t used = strlen(draft->text);
    used += (size_t)snprintf(draft->text + used, sizeof draft->text - used, "|[n%zu]|type=", ++draft->sections);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(draft->text + used, sizeof draft->text - used, format, arguments);
    va_end(arguments);
}

static void keep_size(Draft *draft) {
    static const char *const modes[] = {"constant", "reflect", "edge"};
    const size_t kernel = draw(draft, 1, 3), dilation = draw(draft, 1, 2), spare = dilation * (kernel - 1);
    const size_t before = draw(draft, 0, spare), kind = draw(draft, 0, 4);
    const Value margins = sides(draft, before, spare - before);
    if (kind == 0) { // the two cancel, but not at the edges
        add(draft, "crop|crop=%s", margins.text);
        add(draft, "pad|pad=%s|value=1", margins.text);
        return;
    }
    if (kind == 1)
        add(draft, "pad|pad=%s|mode=%s", margins.text, modes[draw(draft, 0, 2)]);
    add(draft, "%s|filters=2|kernel=%s|dilation=%s|pad=%s", kind == 2 ? "conv_transpose" : "conv",
        pair(draft, kernel, 1).text, pair(draft, dilation, 1).text, kind == 1 ? "0" : margins.text);
}

// Each has a window for every `factor` pixels, or more.
static void shrink(Draft *draft, size_t factor) {
    const size_t kernel = factor + draw(draft, 0, 2), kind = draw(draft, 0, 2);
    const Value window = pair(draft, kernel, 1), stride = pair(draft, factor, 1);
    if (kind == 0) {
        const size_t before = draw(draft, 0, 9);
        add(draft, "conv|filters=2|kernel=%s|stride=%s|pad=%s", window.text, stride.text,
            sides(draft, before, kernel - 1).text);
    } else {
        add(draft, "%s_pool|kernel=%s|stride=%s|rounding=ceil|pad=%s", kind == 1 ? "max" : "avg", window.text,
            stride.text, sides(draft, kernel - factor, 0).text);
    }
}

// Returns how many pixels it has added beyond `factor` times its input.
static size_t enlarge(Draft *draft, size_t factor) {
    const size_t extra = draw(draft, 0, 3), kind = draw(draft, 0, 2);
    const Value times = pair(draft, factor, 1);
    if (kind == 0)
        add(draft, "conv_transpose|filters=2|kernel=%s|stride=%s", pair(draft, factor + extra, 1).text, times.text);
    else
        add(draft, "upsample|factor=%s|mode=%s", times.text, kind == 1 ? "nearest" : "bilinear");
    return kind == 0 ? extra : 0;
}

static void add_level(Draft *draft, size_t depth) {
    keep_size(draft);
    if (depth == 0)
        return;
    const size_t skip = draft->sections, factor = draw(draft, 2, 3);
    shrink(draft, factor);
    add_level(draft, depth - 1);
    const size_t extra = enlarge(draft, factor);
    add(draft, "crop|size=n%zu|offset=%s", skip, pair(draft, draw(draft, 0, extra), 0).text);
    if (draw(draft, 0, 2))
        add(draft, "concat|input=n%zu,n%zu", skip, draft->sections);
    keep_size(draft);
}

// Gives the output for the pixels from `first` on. False if the net cannot take so few.
static bool run(const Draft *draft, size_t first, size_t length, float *output, Reach *reach) {
    const Shape shape = draft->axis == ALONG_HEIGHT ? (Shape){1, length, 1} : (Shape){1, 1, length};
    Rig rig;
    const size_t last = draft->sections; // each is one layer
    const RigOptions options = {
        .shape = shape, .records = 1, .test_only = true, .request = {.outputs = &last, .output_count = 1}};
    if (!rig_try(&rig, draft->text, options)) {
        rig_close(&rig);
        return false;
    }
    rig_start(&rig);
    for (size_t i = 0; i < length; i++)
        ((float *)((char *)rig.batch + rig.layout.data_offset))[i] = random_normal(draft->seed, first + i);
    rig_infer(&rig);
    plan_read_output(rig.plan, 0, 1, output);
    *reach = net_reach(&rig.net, last);
    rig_close(&rig);
    return true;
}

typedef struct {
    Draft draft;
    size_t length;
    float whole[MOST_LENGTH];
} Image;

// The least halo with which this tile's core is right. A side at the image's edge has none.
static size_t needed_halo(const Image *image, size_t first, size_t length) {
    float tile[MOST_LENGTH];
    size_t needed = 0;
    const float tolerance = strstr(image->draft.text, "bilinear") ? 1e-5F : 0; // thirds round by their place
    if (!run(&image->draft, first, length, tile, &(Reach){0}))
        return 0;
    for (size_t i = 0; i < length; i++)
        if (fabsf(tile[i] - image->whole[first + i]) > tolerance * (1 + fabsf(tile[i])))
            needed = max_size(
                needed, min_size(first ? i + 1 : SIZE_MAX, first + length < image->length ? length - i : SIZE_MAX));
    return needed;
}

static void tiles_give_the_whole_output(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < affordable(NETS); seed++) {
        Image image = {.draft = {.seed = random_mix(seed), .axis = (ImageAxis)(seed % 2)}};
        Draft *draft = &image.draft;
        add_level(draft, draw(draft, 0, MOST_DEPTH));
        add(draft, "conv|filters=1|kernel=1");
        Reach reach = {0};
        image.length = MOST_LENGTH - draw(draft, 0, 20);
        assert_true(run(draft, 0, image.length, image.whole, &reach));
        assert_true(reach.is_local);
        const size_t stride = pair_along(reach.stride, draft->axis), halo = pair_along(reach.halo, draft->axis);
        // The smallest tiles at both edges, and inner ones that end at each place between two strides.
        size_t needed = needed_halo(&image, 0, halo + 1);
        const size_t last = (image.length - halo - 1) / stride * stride;
        needed = max_size(needed, needed_halo(&image, last, image.length - last));
        for (size_t i = 1; i <= stride; i++)
            needed = max_size(needed, needed_halo(&image, i * stride, 2 * halo + 8 + i));
        if (needed > halo || halo > needed + 2 * stride + 2)
            fail_msg("a halo of %zu is needed, not %zu, in %s", needed, halo, draft->text);
    }
}

static Reach reach_of(const char *text, Shape input) {
    Rig rig;
    assert_succeeds(rig_try(&rig, text, (RigOptions){.shape = input, .records = 1, .test_only = true}), &rig.error);
    const Reach reach = net_reach(&rig.net, rig.net.layer_count - 1);
    rig_close(&rig);
    return reach;
}

#define CONV "type=conv|filters=2|kernel=3|pad=1"
#define DOWN "[a]|" CONV "|[down]|type=max_pool|kernel=2|[b]|" CONV

static void known_nets_have_their_reach(void **state) {
    (void)state;
    static const struct {
        const char *text;
        Reach reach;
    } cases[] = {
        {"[a]|type=conv|filters=4|kernel=3x7|pad=same|batch_norm=true|[b]|type=channel_shuffle|groups=2"
         "|[c]|type=layer_norm|[d]|type=lrn|[e]|type=lrn|region=within|size=3",
         {{1, 1}, true, {2, 4}}},
        {DOWN "|[up]|type=upsample|size=a|[both]|type=concat|input=a,up", {{2, 2}, true, {4, 4}}},
        {"[up]|type=upsample|factor=2|[a]|" CONV "|[down]|type=upsample|size=data|mode=bilinear",
         {{1, 1}, true, {1, 1}}},
        // A pad of 100 and the crop that undoes it.
        {"[a]|type=conv|filters=2|kernel=3|pad=100|[down]|type=max_pool|kernel=4|rounding=ceil|[up]|"
         "type=conv_transpose|filters=2|kernel=8|stride=4|[fitted]|type=crop|size=data|offset=101",
         {{4, 4}, true, {6, 6}}},
        // What the output does not read does not count.
        {DOWN "|[mean]|type=avg_pool|global=true|[c]|input=a|" CONV, {{1, 1}, true, {2, 2}}},
        {DOWN "|[mean]|type=avg_pool|global=true|[c]|" CONV "|stride=5|[gated]|type=mul|input=b,c"
              "|[up]|type=upsample|factor=2",
         {{2, 2}, false, {4, 4}}},
        {DOWN "|[mean]|type=avg_pool|global=true|[up]|type=upsample|size=a|[both]|type=concat|input=up,a",
         {{2, 2}, false, {1, 1}}},
        {DOWN "|[norm]|type=instance_norm|[up]|type=upsample|factor=2", {{2, 2}, false, {4, 4}}},
        {DOWN "|[up]|type=upsample|factor=2|mode=bilinear|align_corners=true", {{2, 2}, false, {5, 5}}},
        {"[down]|type=max_pool|kernel=3|[up]|type=upsample|size=data", {{3, 3}, false, {3, 3}}},
        {DOWN "|[up]|type=upsample|size=16", {{2, 2}, false, {0, 0}}},
        {"[all]|type=dense|units=256|[map]|type=reshape|shape=1x16x16", {{1, 1}, false, {0, 0}}},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const Reach found = reach_of(cases[i].text, (Shape){1, 16, 16}), wanted = cases[i].reach;
        if (!pair_equal(found.stride, wanted.stride) || found.is_local != wanted.is_local ||
            !pair_equal(found.halo, wanted.halo))
            fail_msg("stride %zux%zu, local %d and halo %zux%zu in %s", found.stride.h, found.stride.w, found.is_local,
                     found.halo.h, found.halo.w, cases[i].text);
    }
}

int main(void) {
    log_set_quiet(true);
    const struct CMUnitTest tests[] = {cmocka_unit_test(tiles_give_the_whole_output),
                                       cmocka_unit_test(known_nets_have_their_reach)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
