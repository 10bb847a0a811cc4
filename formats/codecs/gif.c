// The first frame of a GIF, through giflib.
#include "formats/codecs/codec.h"

#include <gif_lib.h>

typedef struct {
    ImageFile rest;
    GifFileType *gif;
    const ColorMapObject *palette;
    int transparent; // an index, or NO_TRANSPARENT_COLOR
    Rectangle frame;
    Pair canvas;
} Decoder;

static int read_input(GifFileType *gif, GifByteType *out, int wanted) {
    return (int)image_file_take(gif->UserData, out, (size_t)wanted);
}

static bool fail_gif(int cause, Error *error) {
    const char *const text = cause == D_GIF_ERR_READ_FAILED ? "cut short" : GifErrorString(cause);
    return fail_input(error, "a damaged GIF file (%s)", text ? text : "it has no picture");
}

static bool read_extension(Decoder *decoder) {
    int code = 0;
    GifByteType *block = NULL;
    GraphicsControlBlock control;
    bool ok = DGifGetExtension(decoder->gif, &code, &block);
    if (ok && block && code == GRAPHICS_EXT_FUNC_CODE && DGifExtensionToGCB(block[0], block + 1, &control))
        decoder->transparent = control.TransparentColor;
    while (ok && block)
        ok = DGifGetExtensionNext(decoder->gif, &block);
    return ok;
}

// Reads up to the frame's pixels. Close the decoder also after a failure.
static bool open_frame(Decoder *decoder, ImageFile file, Error *error) {
    *decoder = (Decoder){.rest = file, .transparent = NO_TRANSPARENT_COLOR};
    int cause = 0;
    GifFileType *const gif = decoder->gif = DGifOpen(&decoder->rest, read_input, &cause);
    if (!gif)
        return fail_gif(cause, error);
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    bool ok = DGifGetRecordType(gif, &type);
    while (ok && type == EXTENSION_RECORD_TYPE)
        ok = read_extension(decoder) && DGifGetRecordType(gif, &type);
    if (!ok || type != IMAGE_DESC_RECORD_TYPE || !DGifGetImageDesc(gif))
        return fail_gif(gif->Error, error);
    const GifImageDesc at = gif->Image;
    decoder->palette = at.ColorMap ? at.ColorMap : gif->SColorMap;
    if (!decoder->palette || !at.Height || !at.Width)
        return fail_gif(decoder->palette ? D_GIF_ERR_NO_IMAG_DSCR : D_GIF_ERR_NO_COLOR_MAP, error);
    const Rectangle frame = decoder->frame =
        (Rectangle){(size_t)at.Top, (size_t)at.Left, (size_t)at.Height, (size_t)at.Width};
    decoder->canvas = (Pair){max_size((size_t)gif->SHeight, frame.top + frame.h),
                             max_size((size_t)gif->SWidth, frame.left + frame.w)};
    return true;
}

static bool read_header(ImageFile file, ImageHeader *header, Error *error) {
    Decoder decoder;
    const bool ok = open_frame(&decoder, file, error);
    header->size = decoder.canvas;
    header->alpha = decoder.transparent != NO_TRANSPARENT_COLOR || decoder.frame.h < decoder.canvas.h ||
                    decoder.frame.w < decoder.canvas.w;
    header->grey = true;
    for (int i = 0; ok && i < decoder.palette->ColorCount; i++) {
        const GifColorType colour = decoder.palette->Colors[i];
        header->grey &= colour.Red == colour.Green && colour.Red == colour.Blue;
    }
    DGifCloseFile(decoder.gif, NULL);
    return ok && image_check_size(header->size, file, 0, error);
}

static bool read_row(const Decoder *decoder, uint8_t *indices, size_t channels, uint8_t *out, Error *error) {
    if (!DGifGetLine(decoder->gif, indices, (int)decoder->frame.w))
        return fail_gif(decoder->gif->Error, error);
    if (channels == 1)
        memcpy(out, indices, decoder->frame.w);
    for (size_t x = 0; channels > 1 && x < decoder->frame.w; x++, out += 4) {
        if (indices[x] < decoder->palette->ColorCount) // any other is black
            memcpy(out, &decoder->palette->Colors[indices[x]], 3);
        out[3] = indices[x] == decoder->transparent ? 0 : UINT8_MAX;
    }
    return true;
}

static bool read_pixels(const Decoder *decoder, const ImageRequest *request, Image *image, Error *error) {
    static const struct {
        size_t first, step;
    } passes[] = {{0, 1}, {0, 8}, {4, 8}, {2, 4}, {1, 2}}; // the first alone, or if interlaced the others
    const Shape shape = {request->as_mask ? 1 : 4, decoder->canvas.h, decoder->canvas.w};
    const Rectangle frame = decoder->frame;
    uint8_t *const canvas = bytes_resize(&image->spare, shape_size(shape) + frame.w);
    if (!canvas)
        return fail_memory(error);
    memset(canvas, 0, shape_size(shape));
    const bool interlaced = decoder->gif->Image.Interlace;
    for (size_t pass = interlaced; pass < (interlaced ? LENGTH(passes) : 1); pass++)
        for (size_t y = passes[pass].first; y < frame.h; y += passes[pass].step)
            if (!read_row(decoder, canvas + shape_size(shape), shape.c,
                          canvas + shape.c * ((frame.top + y) * shape.w + frame.left), error))
                return false;
    for (int i = 0; request->as_mask && i < decoder->palette->ColorCount && i < PALETTE_COLOURS; i++) {
        const GifColorType colour = decoder->palette->Colors[i];
        image->palette[image->palette_size++] = mask_colour(colour.Red, colour.Green, colour.Blue);
    }
    return image_from_raster(&(Raster){.samples = canvas, .shape = shape}, request, image, error);
}

static bool decode(ImageFile file, const ImageHeader *header, const ImageRequest *request, Image *image, Error *error) {
    (void)header;
    Decoder decoder;
    const bool ok = open_frame(&decoder, file, error) && read_pixels(&decoder, request, image, error);
    DGifCloseFile(decoder.gif, NULL);
    return ok;
}

const ImageCodec gif_codec = {read_header, decode};
