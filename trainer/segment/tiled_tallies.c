#include "trainer/segment/tiled_tallies.h"

#include "layers/dice.h"
#include "layers/registry.h"

#include <math.h>
#include <stdlib.h>

struct DiceSums {
    double both, predicted, labelled; // Σ p·t, Σ p and Σ t of one class
    float odds;                       // scratch: its share of a pixel's softmax, before the division
};

bool tiled_tallies_need_scores(const Layer *head) {
    return head->type == &dice_loss_type;
}

static const Layer *head_at(const TiledTallies *tallies, size_t index) {
    return &tallies->plan->net->layers[tallies->plan->net->heads[index]];
}

bool tiled_tallies_begin(TiledTallies *tallies, Plan *plan) {
    *tallies = (TiledTallies){.plan = plan};
    plan_read_tallies(plan, PHASE_TEST, tallies->before);
    for (size_t i = 0; i < plan->net->head_count; i++)
        if (tiled_tallies_need_scores(head_at(tallies, i)) &&
            !(tallies->sums[i] = calloc(head_at(tallies, i)->shape.c, sizeof(DiceSums))))
            return false;
    return true;
}

// Returns what `odds` must be divided by.
static float find_odds(const float *scores, size_t channels, DiceSums *sums) {
    if (channels == 1) {
        sums->odds = 1;
        return 1 + expf(-scores[0]);
    }
    float largest = scores[0], total = 0;
    for (size_t c = 1; c < channels; c++)
        largest = scores[c] > largest ? scores[c] : largest;
    for (size_t c = 0; c < channels; c++)
        total += sums[c].odds = expf(scores[c] - largest);
    return total;
}

static void add_pixel(const float *scores, size_t channels, MaskLabel label, DiceSums *sums) {
    const float factor = 1 / find_odds(scores, channels, sums);
    for (size_t c = 0; c < channels; c++)
        sums[c].predicted += sums[c].odds * factor;
    const size_t own = (size_t)label - (channels == 1); // a single channel is class 1
    if (own < channels) {
        sums[own].both += sums[own].odds * factor;
        sums[own].labelled++;
    }
}

void tiled_tallies_add(TiledTallies *tallies, size_t layer, const float *scores, const MaskLabel *labels,
                       size_t pixels) {
    for (size_t index = 0; index < tallies->plan->net->head_count; index++) {
        const Layer *head = head_at(tallies, index);
        for (size_t i = 0; tallies->sums[index] && head->inputs[0] == layer && i < pixels; i++)
            if (labels[i] != MASK_PADDING && !(head->head.ignores && labels[i] == head->head.ignore_label))
                add_pixel(scores + i * head->shape.c, head->shape.c, labels[i], tallies->sums[index]);
    }
}

// As in DiceLossOp.
static double dice_of(const Layer *head, const DiceSums *sums) {
    const DiceTerms terms = dice_terms(head);
    double total = 0;
    for (const DiceSums *one = sums + terms.first_class; one < sums + head->shape.c; one++)
        total += 1 - (2 * one->both + terms.smoothing) / (one->predicted + one->labelled + terms.smoothing);
    return total / (double)(head->shape.c - terms.first_class);
}

void tiled_tallies_finish(const TiledTallies *tallies, size_t tiles) {
    Tally after[MAX_HEADS];
    plan_read_tallies(tallies->plan, PHASE_TEST, after);
    for (size_t i = 0; i < tallies->plan->net->head_count; i++) {
        const Layer *head = head_at(tallies, i);
        const Tally before = tallies->before[i];
        if (tallies->sums[i])
            after[i].sum = before.sum + dice_of(head, tallies->sums[i]);
        if (!head->head.per_pixel) // it reads no mask, so it has seen all of each tile
            after[i].sum = before.sum + (after[i].sum - before.sum) / (double)tiles;
        if (head->head.counts_records || !head->head.per_pixel)
            after[i].count = before.count + 1;
    }
    plan_write_tallies(tallies->plan, PHASE_TEST, after);
}

void tiled_tallies_free(TiledTallies *tallies) {
    for (size_t i = 0; i < MAX_HEADS; i++)
        free(tallies->sums[i]);
}
