#include "interop/caffe/layer_site.h"

size_t take_axis(Translation *t, LayerSite *site, TextField *message, const char *name, int64_t preset) {
    const int64_t rank = (int64_t)site->inputs[0]->rank, given = take_integer(t, message, name, preset, INT32_MIN);
    if (given >= -rank && given < rank)
        return (size_t)(given < 0 ? given + rank : given);
    const TextField *field = take(t, message, name);
    refuse(t, field ? field : site->layer, "the input of layer \"%s\" has %zu axes, from 0; give `%s` one of them",
           site->name, site->inputs[0]->rank, name);
    return 1;
}

void take_channel_axis(Translation *t, LayerSite *site, TextField *message, const char *name) {
    if (take_axis(t, site, message, name, 1) != 1)
        take_only(t, message, name, 1);
}
