// Expressions, and the flat configs that blocks and includes stand for.
#include "config/expression.h"
#include "config/includes.h"
#include "layers/registry.h"
#include "net/expand_blocks.h"
#include "test/support/testing.h"

#include <stdio.h>
#include <stdlib.h>

// In the texts below, | stands for a line break.
#define WIDEN \
    "[widen]|type=block|parameters=filters, stride = 1|[widen.c]|type=conv|filters=$filters|kernel=1|stride=$stride|"

static void replace(char *text, char from, char to) {
    for (; (text = strchr(text, from)); text++)
        *text = to;
}

static bool has_no_path(const char *section, const char *key) {
    (void)section;
    (void)key;
    return false;
}

static const char *has_no_rival(const char *section, const char *key) {
    (void)section;
    (void)key;
    return NULL;
}

// The expansion for an input of 4x8x8, as "[name] key=value key=value [name] ...". NULL on failure.
static char *expanded(const char *text, Error *error) {
    char *lines = strdup(text);
    replace(lines, '|', '\n');
    Config written;
    Config flat = {0};
    const bool ok =
        includes_parse(&written, lines, strlen(lines), "net.ini", &(KeyRules){has_no_path, has_no_rival}, error) &&
        net_expand_blocks(&flat, &written, &layer_registry, (Shape){4, 8, 8}, error);
    char *result = NULL;
    size_t size = 0;
    FILE *out = ok ? open_memstream(&result, &size) : NULL;
    for (size_t i = 0; out && i < flat.section_count; i++) {
        const ConfigSection *section = &flat.sections[i];
        fprintf(out, "%s[%s]", i ? " " : "", section->name);
        for (size_t k = 0; k < section->entry_count; k++)
            fprintf(out, " %s=%s", section->entries[k].key, section->entries[k].value);
    }
    if (out)
        fclose(out);
    config_free(&flat);
    config_free(&written);
    free(lines);
    return result;
}

static void assert_expands(const char *text, const char *expected) {
    Error error;
    char *flat = expanded(text, &error);
    assert_succeeds(flat != NULL, &error);
    assert_string_equal(flat, expected);
    free(flat);
}

static void assert_refused(const char *text, const char *message) {
    Error error;
    char *flat = expanded(text, &error);
    assert_fails(flat != NULL, &error, STATUS_INPUT, message);
    free(flat);
}

static char *evaluated(const char *text, Error *error) {
    static const Variable variables[] = {{"a", "6"},    {"share", "1/4"}, {"kind", "relu6"},
                                         {"on", "Yes"}, {"tiny", "1e-6"}, {"sides", "0, 0, 1, 1"}};
    size_t bytes = 0;
    return expression_evaluate(text, &(Bindings){variables, LENGTH(variables), 1, 3, &bytes}, error);
}

static void expressions_have_their_values(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"$a + 2 * 3 - 1", "11"},
        {"($A + 2) * 3", "24"},
        {"$a - 2 - 1", "3"},
        {"$a / 4 / 3", "0.5"},
        {"-$a * -2", "12"},
        {"$a\xC2\xA0*\t2", "12"},
        {"$share * 96", "24"},
        {"$tiny", "1e-6"},
        {"$kind", "relu6"},
        {"$sides", "0, 0, 1, 1"},
        {"$a,$a+1", "6, 7"},
        {"0x$a", "0x6"},
        {"$a x 1", "6x1"},
        {"floor(2.3 * 80)", "184"},
        {"ceil(0.1 * 3 * 10)", "3"},
        {"round(2.5), round(3.5), round(2.6)", "2, 4, 3"},
        {"min($a, 2), max($a, 2)", "2, 6"},
        {"each(3, $a, relu)", "6"},
        {"each(1x7, 7x1 , 3), if($on, 3X3, 1)", "7x1, 3X3"},
        {"0 < $a and $a < 2 or 1 > $a", "0"},
        {"0 * -$a", "0"},
        {"multiple(18, 8), multiple(30, 8), multiple(20, 8), multiple(2, 8), multiple(83, 8)", "24, 32, 24, 8, 80"},
        {"$a < 6, $a <= 6, $a > 6, $a >= 6, $a == 6.0, $a != 6", "0, 1, 0, 1, 1, 0"},
        {"$kind == RELU6, $kind != relu, $kind == 6", "1, 1, 0"},
        {"$on or $a == 1 and 0", "1"},
        {"not $a == 1 and 0", "0"},
        {"if($on, silu, $kind * 2)", "silu"},
        {"if($a == 1, 1 / 0, down.2)", "down.2"},
        {"1 -2", "1 -2"},
        {"my (own) name", "my (own) name"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        Error error;
        char *value = evaluated(cases[i][0], &error);
        assert_succeeds(value != NULL, &error);
        assert_string_equal(value, cases[i][1]);
        free(value);
    }
}

static void slips_in_expressions_are_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"$shar", "did you mean $share?"},
        {"$ a", "right after the $"},
        {"$a *", "a value is missing"},
        {"($a", "a ) is missing"},
        {"$a 2", "an operator"},
        {"$a = 6", "write =="},
        {"0 < $a < 2", "do not chain"},
        {"$a && 1", "as words"},
        {"2 * a + $a", "write a $ before it"},
        {"a == $a", "lacks its $"},
        {"$sides + 1", "is not a number"},
        {"$a / 0", "division by 0"},
        {"sqrt($a)", "no function `sqrt`"},
        {"max($a)", "give it 2"},
        {"each(1, 2)", "has 2 values, but `repeat` is 3"},
        {"---------------------------------$a", "over 32 deep"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        Error error;
        assert_fails(evaluated(cases[i][0], &error) != NULL, &error, STATUS_INPUT, cases[i][1]);
    }
}

static void repetitions_are_numbered_and_only_the_first_has_the_stride(void **state) {
    (void)state;
    assert_expands(WIDEN "[a]|type=widen|filters=2 * $channels|stride=2|repeat=2|[b]|type=Widen|filters=$height",
                   "[a.0.c] type=conv filters=8 kernel=1 stride=2 [a.1.c] type=conv filters=8 kernel=1 stride=1 "
                   "[b.c] type=conv filters=4 kernel=1 stride=1");
    assert_expands(WIDEN "[a]|type=widen|filters=$index + 1|stride=each(1, 2)|repeat=2",
                   "[a.0.c] type=conv filters=1 kernel=1 stride=1 [a.1.c] type=conv filters=2 kernel=1 stride=2");
    assert_expands("[a]|type=tanh|[b]|type=relu|input=data|repeat=2|[c]|type=relu|repeat=0|[d]|type=add|input=c,b.0",
                   "[a] type=tanh [b.0] type=relu input=data [b.1] type=relu [d] type=add input=b.1, b.0");
}

static void defaults_see_the_input_and_count_earlier_uses(void **state) {
    (void)state;
    assert_expands("[u]|type=block|parameters=share = 1/8, rate = $share * max($earlier, 0) / $channels|"
                   "[u.d]|type=dropout|rate=$rate|[a]|type=u|repeat=2|[b]|type=u|share=1",
                   "[a.0.d] type=dropout rate=0 [a.1.d] type=dropout rate=0.03125 [b.d] type=dropout rate=0.5");
    assert_expands("[u]|type=block|parameters=kind = relu|kind=tanh|[u.f]|type=$kind|[a]|type=u", "[a.f] type=tanh");
}

static void an_absent_layer_passes_on_what_it_would_read(void **state) {
    (void)state;
#define SHORTCUT                                                                      \
    "[r]|type=block|parameters=filters|[r.main]|type=conv|filters=$filters|kernel=1|" \
    "[r.short]|type=conv|when=$filters != "                                           \
    "$channels|input=$input|filters=$filters|kernel=1|[r.sum]|type=add|input=main, short|"
    assert_expands(SHORTCUT "[a]|type=r|filters=4",
                   "[a.main] type=conv filters=4 kernel=1 [a.sum] type=add input=a.main, data");
    assert_expands(SHORTCUT "[a]|type=r|filters=5",
                   "[a.main] type=conv filters=5 kernel=1 [a.short] type=conv input=data filters=5 kernel=1 "
                   "[a.sum] type=add input=a.main, a.short");
    assert_expands("[r]|type=block|[r.f]|type=relu|[r.sum]|type=add|when=no|input=$input, f|[a]|type=r|[b]|type=tanh",
                   "[a.f] type=relu [b] type=tanh");
}

static void names_belong_to_the_place_where_they_are_written(void **state) {
    (void)state;
    assert_expands(
        "[join]|type=block|parameters=skip|[join.f]|type=tanh|[join.both]|type=concat|input=f, $skip|"
        "[up]|type=block|parameters=skip|[up.f]|type=gelu|[up.j]|type=join|skip=$skip|"
        "[f]|type=relu|[g]|type=silu|[a]|type=up|repeat=2|skip=each(g, f)",
        "[f] type=relu [g] type=silu [a.0.f] type=gelu [a.0.j.f] type=tanh [a.0.j.both] type=concat input=a.0.j.f, g "
        "[a.1.f] type=gelu [a.1.j.f] type=tanh [a.1.j.both] type=concat input=a.1.j.f, f");
    assert_expands(
        "[h]|type=block|[h.f]|type=relu|[h.fit]|type=mse_loss|target=$input|[x]|type=tanh|"
        "[a]|type=h|input=data|[b]|type=mse_loss|target=a",
        "[x] type=tanh [a.f] type=relu input=data [a.fit] type=mse_loss target=data [b] type=mse_loss target=a.f");
    assert_refused("[u]|type=block|[u.f]|type=relu|input=x|[x]|type=relu|[a]|type=u", "no earlier layer of this block");
}

static void plain_layers_and_blocks_keep_their_meaning(void **state) {
    (void)state;
    assert_expands(
        "[u]|type=block|[u.f]|type=relu|[$input]|type=u|[include]|type=tanh|input=$input|caffe_name=$a max(1)",
        "[$input.f] type=relu [include] type=tanh input=$input.f caffe_name=$a max(1)");
    assert_expands("[mish]|type=block|[mish.f]|type=tanh|[a]|type=MISH", "[a.f] type=tanh");
}

static void a_section_without_a_type_changes_the_expansion(void **state) {
    (void)state;
    assert_expands(
        WIDEN "[a]|type=widen|filters=2|repeat=2|[a.0]|filters=3|[a.1.c]|stride=\"\"|bias=no|input=data",
        "[a.0.c] type=conv filters=3 kernel=1 stride=1 [a.1.c] type=conv filters=2 kernel=1 bias=no input=data");
    assert_refused(WIDEN "[stage]|type=widen|filters=2|[stage.d]|bias=no", "did you mean [stage.c]?");
    assert_refused(WIDEN "[a]|type=widen|filters=2|[a.c]|type=relu", "is made twice");
}

static void errors_name_the_definition_and_the_use(void **state) {
    (void)state;
    assert_refused(WIDEN "[a]|type=widen|filters=0.5", "net.ini:6 (used at net.ini:9): [a.c] filters:");
    assert_refused(WIDEN "[two]|type=block|[two.x]|type=widen|filters=1|stride=0|[a]|type=two",
                   "net.ini:8 (used at net.ini:11, used at net.ini:15): [a.x.c] stride:");
    assert_refused(WIDEN "[a]|type=widen", "net.ini:3 (used at net.ini:9): [widen] needs `filters`; add it to [a]");
    assert_refused(WIDEN "[a]|type=widen|filter=1", "net.ini:11: [a] `filter` is no parameter of [widen] at net.ini:1");
    assert_refused("[u]|type=block|parameters=a b", "net.ini:3: [u] \"a b\" is no parameter");
    assert_refused("[u]|type=block|parameters=a, repeat", "`repeat` is a key of its own");
}

// Each of `levels` blocks uses the next one `repeat` times, and the last one's layer is absent.
static void assert_nest_refused(size_t levels, size_t repeat, const char *message) {
    char text[2048] = "";
    for (size_t i = 0; i < levels; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "[b%zu]|type=block|[b%zu.x]|type=b%zu|repeat=%zu|", i,
                 i, i + 1, i + 1 < levels ? repeat : 0);
    snprintf(text + strlen(text), sizeof text - strlen(text), "[a]|type=b0");
    assert_refused(text, message);
}

static void circles_and_huge_expansions_are_refused(void **state) {
    (void)state;
    assert_refused("[u]|type=block|[u.x]|type=v|[v]|type=block|[v.x]|type=u|[a]|type=u", "`u` inside itself");
    assert_refused("[a]|type=relu|repeat=1e12", "from 0 to 4096");
    assert_refused("[a]|type=relu|repeat=1.5", "whole number");
    assert_refused("[a]|type=relu|repeat=4096", "past 4096 layers");
    assert_nest_refused(17, 1, "over 16 deep");
    assert_nest_refused(16, 4096, "past 16384 layers, blocks and repetitions");
    char text[2048] = "[u]|type=block|parameters=p0 = 1";
    for (size_t i = 1; i < 40; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), ", p%zu = $p%zu x $p%zu", i, i - 1, i - 1);
    snprintf(text + strlen(text), sizeof text - strlen(text), "|[u.f]|type=relu|[a]|type=u");
    assert_refused(text, "over 65536 bytes");
}

static void a_shipped_net_can_be_cut_and_changed(void **state) {
    (void)state;
    assert_expands("include=resnet18|include=ResNet18|remove_from=layer1|remove=pool, conv1.bias,|"
                   "[conv1]|filters=2|[last]|type=tanh|[first]|type=gelu|before=conv1|[bn1]|before=first",
                   "[bn1] type=batch_norm activation=relu [first] type=gelu "
                   "[conv1] type=conv filters=2 kernel=7 stride=2 pad=3 [last] type=tanh");
    assert_refused("include=resnet18|remove=layre1",
                   "net.ini:2: nothing included is named `layre1`; did you mean `layer1`?");
    assert_refused("include=resnet18|remove=fc.bias", "[fc] has no key `bias`");
    assert_refused("include=resnet", "ctrain ships no `resnet`");
    assert_refused("inclued=resnet18", "did you mean include?");
    assert_refused("include=/base.ini", "only a file can include");
}

static void a_removal_takes_what_belongs_to_it(void **state) {
    (void)state;
    assert_expands("include=convnext-blocks|remove=unit|[unit]|type=block|[unit.f]|type=tanh|[a]|type=unit",
                   "[a.f] type=tanh");
    assert_refused("include=convnext|remove=stages.3", "write [stages.3] with `when = false`");
    assert_refused("include=convnext|remove_from=stages.3", "only be made by a block");
}

static void before_names_another_layer_of_the_same_block_or_of_the_net(void **state) {
    (void)state;
    assert_expands("include=convnext-blocks|remove=downsample.1|[downsample.f]|type=tanh|before=downsample.0|"
                   "[a]|type=downsample|filters=1",
                   "[a.f] type=tanh [a.0] type=layer_norm epsilon=1e-6");
    assert_refused("include=convnext|[f]|type=tanh|before=unit.norm",
                   "net.ini:4: [unit.norm] is no other layer of the net");
    assert_refused("include=convnext|[unit.f]|type=tanh|before=pool", "no other layer of the block unit");
    assert_refused("include=convnext|[f]|type=tanh|before=f", "no other layer");
    assert_refused("include=convnext|[f]|type=tanh|before=data", "no other layer");
}

static void a_size_names_layers_as_an_input_does(void **state) {
    (void)state;
#define FIT(size) \
    "[fit]|type=block|parameters=like = 4|[fit.half]|type=max_pool|kernel=2|[fit.up]|type=upsample|size=" size
#define FITTED(size) "[b.half] type=max_pool kernel=2 [b.up] type=upsample size=" size
    assert_expands(FIT("half") "|[b]|type=fit", FITTED("b.half"));
    assert_expands(FIT("$input") "|[b]|type=fit", FITTED("data"));
    assert_expands(FIT("$like") "|[b]|type=fit", FITTED("4"));
    assert_expands(FIT("$height x 3") "|[b]|type=fit", FITTED("8x3"));
    assert_expands(
        FIT("$like") "|[b]|type=fit|[c]|type=fit|like=b|[d]|type=crop|size=c",
        FITTED("4") " [c.half] type=max_pool kernel=2 [c.up] type=upsample size=b.up [d] type=crop size=c.up");
    assert_expands("[n]|type=block|[n.3]|type=relu|[n.4]|type=lrn|size=3|[b]|type=n",
                   "[b.3] type=relu [b.4] type=lrn size=3");
    assert_refused(FIT("a") "|[a]|type=relu|[b]|type=fit", "`size` names `a`, which is no earlier layer of this block");
    assert_refused(FIT("$like") "|[b]|type=fit|like=c", "$like is `c`, which names no earlier layer");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_have_their_values),
        cmocka_unit_test(slips_in_expressions_are_named),
        cmocka_unit_test(repetitions_are_numbered_and_only_the_first_has_the_stride),
        cmocka_unit_test(defaults_see_the_input_and_count_earlier_uses),
        cmocka_unit_test(an_absent_layer_passes_on_what_it_would_read),
        cmocka_unit_test(names_belong_to_the_place_where_they_are_written),
        cmocka_unit_test(plain_layers_and_blocks_keep_their_meaning),
        cmocka_unit_test(a_section_without_a_type_changes_the_expansion),
        cmocka_unit_test(errors_name_the_definition_and_the_use),
        cmocka_unit_test(circles_and_huge_expansions_are_refused),
        cmocka_unit_test(a_shipped_net_can_be_cut_and_changed),
        cmocka_unit_test(a_removal_takes_what_belongs_to_it),
        cmocka_unit_test(a_size_names_layers_as_an_input_does),
        cmocka_unit_test(before_names_another_layer_of_the_same_block_or_of_the_net),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
