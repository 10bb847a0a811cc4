// WebP through libwebp.
#include "formats/codecs/codec.h"

#include <webp/demux.h>

static bool fail_webp(Error *error) {
    return fail_input(error, "a damaged WebP file, or one that is cut short");
}

static bool read_header(ImageFile file, ImageHeader *header, Error *error) {
    WebPDemuxer *const chunks = WebPDemux(&(WebPData){file.bytes, file.size});
    WebPIterator frame;
    const bool ok = WebPDemuxGetFrame(chunks, 1, &frame);
    if (ok) {
        header->size =
            (Pair){WebPDemuxGetI(chunks, WEBP_FF_CANVAS_HEIGHT), WebPDemuxGetI(chunks, WEBP_FF_CANVAS_WIDTH)};
        header->alpha =
            frame.has_alpha || (size_t)frame.height < header->size.h || (size_t)frame.width < header->size.w;
        WebPBitstreamFeatures features;
        header->lossy = WebPGetFeatures(frame.fragment.bytes, frame.fragment.size, &features) == VP8_STATUS_OK &&
                        features.format == 1;
        WebPChunkIterator exif;
        if (WebPDemuxGetChunk(chunks, "EXIF", 1, &exif))
            header->orientation = exif_orientation(exif.chunk.bytes, exif.chunk.size);
    }
    WebPDemuxDelete(chunks);
    return ok ? image_check_size(header->size, file, 0, error) : fail_webp(error);
}

// An animation's frame may cover only a part of the canvas, within which the demuxer has found it to lie.
static bool decode_frame(const WebPDemuxer *chunks, bool alpha, const ImageRequest *request, Image *image,
                         Error *error) {
    WebPIterator frame;
    if (!WebPDemuxGetFrame(chunks, 1, &frame))
        return fail_webp(error);
    const Shape shape = {alpha ? 4 : 3, WebPDemuxGetI(chunks, WEBP_FF_CANVAS_HEIGHT),
                         WebPDemuxGetI(chunks, WEBP_FF_CANVAS_WIDTH)};
    uint8_t *const canvas = bytes_resize(&image->spare, shape_size(shape));
    if (!canvas)
        return fail_memory(error);
    if (alpha)
        memset(canvas, 0, shape_size(shape));
    const size_t start = ((size_t)frame.y_offset * shape.w + (size_t)frame.x_offset) * shape.c;
    if (!(alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto)(frame.fragment.bytes, frame.fragment.size, canvas + start,
                                                          shape_size(shape) - start, (int)(shape.w * shape.c)))
        return fail_webp(error);
    return image_from_raster(&(Raster){.samples = canvas, .shape = shape}, request, image, error);
}

static bool decode(ImageFile file, const ImageHeader *header, const ImageRequest *request, Image *image, Error *error) {
    WebPDemuxer *const chunks = WebPDemux(&(WebPData){file.bytes, file.size});
    const bool ok = decode_frame(chunks, header->alpha, request, image, error);
    WebPDemuxDelete(chunks);
    return ok;
}

const ImageCodec webp_codec = {read_header, decode};
