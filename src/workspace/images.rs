//! Validating and downscaling an image when it is added, so that no provider rejects the history that holds it.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};

use super::format_size;
use crate::protocol::Image;

pub const MAX_IMAGE_BYTES: u64 = 32 << 20;
const MAX_DECODED_BYTES: u64 = 256 << 20;
const MAX_SIDE: u32 = 1_568;
/// A picture is sent again with every request.
const MAX_SENT_BYTES: usize = 1 << 20;

pub fn is_image(bytes: &[u8]) -> bool {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    // A text can start with the letters that mark a GIF.
    matches!(image::guess_format(bytes), Ok(Png | Jpeg | Gif | WebP)) && bytes.contains(&0)
}

/// An upright PNG or JPEG of modest size. Of an animation, the first frame.
pub fn picture(bytes: &[u8]) -> Result<Image> {
    ensure!(is_image(bytes), "it is not a PNG, JPEG, GIF or WebP picture; convert it to one of those");
    let limit = format_size(MAX_IMAGE_BYTES);
    ensure!(bytes.len() as u64 <= MAX_IMAGE_BYTES, "the picture is larger than {limit}; scale it down first");
    let (mut pixels, orientation) =
        decode(bytes).context("the picture is damaged or has too many pixels; save it again, or smaller")?;
    ensure!(pixels.width() > 0 && pixels.height() > 0, "the picture is empty");
    let oversized = pixels.width().max(pixels.height()) > MAX_SIDE;
    if oversized {
        pixels = pixels.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    pixels.apply_orientation(orientation);
    let (format, sent) = match image::guess_format(bytes)? {
        format @ (ImageFormat::Png | ImageFormat::Jpeg)
            if !oversized && orientation == Orientation::NoTransforms && bytes.len() <= MAX_SENT_BYTES =>
        {
            (format, bytes.to_vec())
        }
        format => encode(&pixels, format == ImageFormat::Jpeg)?,
    };
    let base64 = base64::engine::general_purpose::STANDARD.encode(sent).into();
    Ok(Image { media_type: format.to_mime_type().into(), base64, width: pixels.width(), height: pixels.height() })
}

fn decode(bytes: &[u8]) -> Result<(DynamicImage, Orientation)> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

/// PNG keeps the text of a screenshot sharp, so it is tried first.
fn encode(pixels: &DynamicImage, is_photo: bool) -> Result<(ImageFormat, Vec<u8>)> {
    let mut bytes = Vec::new();
    if !is_photo {
        pixels.to_rgba8().write_to(&mut Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_SENT_BYTES {
            return Ok((ImageFormat::Png, bytes));
        }
    }
    let opaque = pixels.to_rgb8();
    for quality in [85, 60, 30] {
        bytes.clear();
        JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(&opaque)?;
        if bytes.len() <= MAX_SENT_BYTES {
            break;
        }
    }
    Ok((ImageFormat::Jpeg, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
        let mut bytes = Vec::new();
        DynamicImage::new_rgb8(width, height).write_to(&mut Cursor::new(&mut bytes), format).unwrap();
        bytes
    }

    #[test]
    fn pictures_are_scaled_and_sent_in_a_format_that_every_service_takes() {
        let cases = [
            (saved(9_000, 1, ImageFormat::Png), ("image/png", 1_568, 1)),
            (saved(20, 10, ImageFormat::Jpeg), ("image/jpeg", 20, 10)),
            (saved(20, 10, ImageFormat::Gif), ("image/png", 20, 10)),
            (saved(20, 10, ImageFormat::WebP), ("image/png", 20, 10)),
        ];
        for (bytes, expected) in cases {
            let image = picture(&bytes).unwrap();
            let sent = base64::engine::general_purpose::STANDARD.decode(&*image.base64).unwrap();
            let sent = image::load_from_memory(&sent).unwrap();
            assert_eq!((&*image.media_type, sent.width(), sent.height()), expected);
        }
    }

    #[test]
    fn damaged_pictures_are_refused() {
        let whole = saved(20, 10, ImageFormat::Png);
        assert!(picture(&whole[..whole.len() / 2]).unwrap_err().to_string().contains("damaged"));
        assert!(picture(b"GIF89a is a format").unwrap_err().to_string().contains("not a PNG"));
    }
}
