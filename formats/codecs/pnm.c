// PBM, PGM and PPM, in text or binary, through libnetpbm. It reports a failure through globals, so one thread uses
// it at a time.
#include "formats/codecs/codec.h"

#include <netpbm/pam.h>
#include <pthread.h>

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
static char library_message[256];

typedef struct {
    struct pam pam;
    size_t header_bytes;
    tuple *row;
    void *samples; // NULL to read the header alone
    bool unscaled;
} Decoder;

static void keep_message(const char *message) {
    snprintf(library_message, sizeof library_message, "%s", message);
    for (char *at = library_message; *at; at++) // it may quote the file
        if (*at < ' ' || *at > '~')
            *at = '?';
}

static void read_rows(Decoder *decoder) {
    const struct pam *const pam = &decoder->pam;
    decoder->row = pnm_allocpamrow(pam);
    size_t index = 0;
    for (int y = 0; y < pam->height; y++) {
        pnm_readpamrow(pam, decoder->row);
        for (int x = 0; x < pam->width; x++) {
            for (unsigned c = 0; c < pam->depth; c++) {
                const sample value = decoder->row[x][c];
                if (pam->maxval > UINT8_MAX)
                    ((uint16_t *)decoder->samples)[index++] = (uint16_t)value;
                else
                    ((uint8_t *)decoder->samples)[index++] =
                        (uint8_t)(decoder->unscaled ? value : (value * UINT8_MAX + pam->maxval / 2) / pam->maxval);
            }
        }
    }
}

static bool read_trapped(Decoder *decoder, FILE *stream, jmp_buf *escape, Error *error) {
    if (setjmp(*escape))
        return fail_input(error, "a damaged PNM file (%s)", library_message);
    pnm_readpaminit(stream, &decoder->pam, offsetof(struct pam, allocation_depth));
    decoder->header_bytes = (size_t)ftell(stream);
    if (decoder->samples)
        read_rows(decoder);
    return true;
}

static bool read_file(Decoder *decoder, ImageFile file, Error *error) {
    FILE *const stream = fmemopen((void *)file.bytes, file.size, "r");
    if (!stream)
        return fail_memory(error);
    jmp_buf escape;
    pthread_mutex_lock(&library_lock);
    pm_setusermessagefn(keep_message);
    pm_setusererrormsgfn(keep_message);
    pm_setjmpbuf(&escape);
    const bool ok = read_trapped(decoder, stream, &escape, error);
    pm_setjmpbuf(NULL);
    pthread_mutex_unlock(&library_lock);
    pnm_freepamrow(decoder->row);
    fclose(stream);
    return ok;
}

static bool read_header(ImageFile file, ImageHeader *header, Error *error) {
    Decoder decoder = {0};
    if (!read_file(&decoder, file, error))
        return false;
    const struct pam *const pam = &decoder.pam;
    header->size = (Pair){(size_t)pam->height, (size_t)pam->width};
    header->grey = pam->depth == 1;
    header->deep = pam->maxval > UINT8_MAX;
    header->stated_white = header->deep && pam->maxval < UINT16_MAX ? (float)pam->maxval : 0;
    return image_check_size(header->size, file, 8, error);
}

static bool decode(ImageFile file, const ImageHeader *header, const ImageRequest *request, Image *image, Error *error) {
    Decoder decoder = {.unscaled = request->as_mask};
    if (!read_file(&decoder, file, error))
        return false;
    const struct pam *const pam = &decoder.pam;
    Raster raster = {file.bytes + decoder.header_bytes,
                     {pam->depth, (size_t)pam->height, (size_t)pam->width},
                     header->deep ? SAMPLES_SHORTS : SAMPLES_BYTES,
                     .stated_white = header->stated_white};
    if (request->as_mask && (pam->format == PBM_FORMAT || pam->format == RPBM_FORMAT))
        mask_set_grey_palette(image, 1);
    // Binary bytes are used where they lie, so that threads need not wait for each other.
    const bool binary = pam->format == RPGM_FORMAT || pam->format == RPPM_FORMAT;
    if (binary && pam->maxval == UINT8_MAX && shape_size(raster.shape) <= file.size - decoder.header_bytes)
        return image_from_raster(&raster, request, image, error);
    raster.samples = decoder.samples = bytes_resize(&image->spare, shape_size(raster.shape) * sizeof(uint16_t));
    if (!raster.samples)
        return fail_memory(error);
    return read_file(&decoder, file, error) && image_from_raster(&raster, request, image, error);
}

const ImageCodec pnm_codec = {read_header, decode};
