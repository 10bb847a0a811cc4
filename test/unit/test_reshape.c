// That `reshape` puts each value where its keys say, with as few moves as it can.
#include "base/log.h"
#include "base/random.h"
#include "layers/route.h"
#include "test/support/rig.h"

#include <stdlib.h>

enum { CASES = 400, RECORDS = 2, SIZE = 2 * 2 * 2 * 3 * 3 * 5 };

// Deals SIZE's prime factors out at random. The first side gets at most three, as the rig has few channels.
static void draw_sizes(uint64_t key, size_t rank, size_t *sizes) {
    static const size_t primes[] = {2, 3, 5, 2, 2, 3};
    for (size_t i = 0; i < rank; i++)
        sizes[i] = 1;
    for (size_t i = 0; i < LENGTH(primes); i++)
        sizes[i < 3 ? random_below(key, i, rank) : 1 + random_below(key, i, rank - 1)] *= primes[i];
}

static Transposition draw_transposition(uint64_t key) {
    Transposition transposition = {.rank = 2 + random_below(key, 0, PERMUTE_MAX_AXES - 1)};
    draw_sizes(random_bits(key, 0), transposition.rank, transposition.sizes);
    for (size_t i = 0; i < transposition.rank; i++) {
        const size_t other = random_below(key, 1 + i, i + 1);
        transposition.order[i] = transposition.order[other];
        transposition.order[other] = i;
    }
    return transposition;
}

// The place in the input of the output's value, both in C,H,W order.
static size_t source_of(const Transposition *transposition, size_t place) {
    size_t indices[PERMUTE_MAX_AXES] = {0}, source = 0;
    for (size_t i = transposition->rank; i-- > 0;) {
        const size_t axis = transposition->order[i];
        indices[axis] = place % transposition->sizes[axis];
        place /= transposition->sizes[axis];
    }
    for (size_t axis = 0; axis < transposition->rank; axis++)
        source = source * transposition->sizes[axis] + indices[axis];
    return source;
}

// The caller frees it.
static char *net_text(const Transposition *transposition, const size_t out[3]) {
    char *text = NULL;
    size_t length;
    FILE *file = open_memstream(&text, &length);
    fprintf(file, "[a]|type=scale|[b]|type=reshape|shape=%zux%zux%zu|split=", out[0], out[1], out[2]);
    for (size_t i = 0; i < transposition->rank; i++)
        fprintf(file, " %zu", transposition->sizes[i]);
    fputs("|order=", file);
    for (size_t i = 0; i < transposition->rank; i++)
        fprintf(file, " %zu", transposition->order[i]);
    fputs("|[scores]|type=dense|units=3|[end]|type=softmax_loss", file);
    fclose(file);
    return text;
}

static void random_reshapes_follow_their_keys_both_ways(void **state) {
    (void)state;
    static const size_t outputs[] = {1, 2};
    size_t routes[1 + ROUTE_MAX_MOVES] = {0}; // by their length
    for (uint64_t seed = 0; seed < CASES; seed++) {
        size_t in[3], out[3];
        draw_sizes(random_bits(seed, 1), LENGTH(in), in);
        draw_sizes(random_bits(seed, 2), LENGTH(out), out);
        const Transposition transposition = draw_transposition(random_bits(seed, 3));
        const Shape shape = {in[0], in[1], in[2]};
        Route route;
        assert_true(route_find(&route, shape, &transposition, (Shape){out[0], out[1], out[2]}));
        routes[route.count]++;
        char *text = net_text(&transposition, out);
        Rig rig;
        rig_open(&rig, text,
                 (RigOptions){.shape = shape,
                              .records = RECORDS,
                              .request = {.outputs = outputs, .output_count = LENGTH(outputs)}});
        rig_infer(&rig);
        float x[RECORDS][SIZE], y[RECORDS][SIZE];
        plan_read_output(rig.plan, 0, RECORDS, x[0]);
        plan_read_output(rig.plan, 1, RECORDS, y[0]);
        for (size_t n = 0; n < RECORDS; n++)
            for (size_t i = 0; i < SIZE; i++)
                if (y[n][i] != x[n][source_of(&transposition, i)])
                    fail_msg("value %zu of record %zu is misplaced in %s", i, n, text);
        rig_check_gradients(&rig, 2);
        rig_close(&rig);
        free(text);
    }
    for (size_t moves = 0; moves < LENGTH(routes); moves++)
        assert_true(routes[moves] > 0);
}

static void usual_reshapes_take_one_move_or_none(void **state) {
    (void)state;
    static const struct {
        Shape in, out;
        Transposition transposition;
        size_t moves;
    } cases[] = {
        {{8, 6, 4}, {8, 24, 1}, {0}, 0},
        {{8, 1, 1}, {8, 1, 1}, {0}, 0},
        {{8, 6, 4}, {192, 1, 1}, {2, {8, 24}, {1, 0}}, 0}, // as TensorFlow flattens
        {{8, 6, 4}, {192, 1, 1}, {0}, 1},
        {{8, 6, 4}, {8, 6, 4}, {4, {2, 4, 6, 4}, {1, 0, 2, 3}}, 1},        // a channel shuffle
        {{8, 6, 4}, {2, 12, 8}, {5, {2, 2, 2, 6, 4}, {0, 3, 1, 4, 2}}, 1}, // a pixel shuffle
        {{3, 6, 4}, {12, 3, 2}, {5, {3, 3, 2, 2, 2}, {2, 4, 0, 1, 3}}, 1}, // space to depth
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        Route route;
        assert_true(route_find(&route, cases[i].in, &cases[i].transposition, cases[i].out));
        assert_int_equal(route.count, cases[i].moves);
    }
}

int main(void) {
    log_set_quiet(true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_reshapes_follow_their_keys_both_ways),
        cmocka_unit_test(usual_reshapes_take_one_move_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
