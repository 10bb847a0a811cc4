#include "formats/class_map.h"

#include <png.h>

bool class_map_write_png(const ClassMap *map, FILE *out, Error *error) {
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)map->size.w,
                     .height = (png_uint_32)map->size.h,
                     .format = map->wide ? PNG_FORMAT_LINEAR_Y : PNG_FORMAT_GRAY,
                     .flags = PNG_IMAGE_FLAG_FAST};
    return png_image_write_to_stdio(&png, out, 0, map->pixels, 0, NULL) ||
           fail_machine(error, "cannot encode a PNG file (%s)", png.message);
}
