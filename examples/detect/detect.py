"""Takes a photo through a detector, and writes it back with boxes drawn. It needs Pillow.

    ingot build yolov4-tiny.cfg --weights yolov4-tiny.weights -o yolo.engine
    python examples/detect/detect.py yolo.engine photo.jpg -o boxes.png --labels coco.names

The engine may also come from an ONNX file that ends in EfficientNMS_TRT or BatchedNMS_TRT. Its
outputs are taken in their order: counts, boxes, scores and classes.
"""

import argparse
import colorsys
import sys
from pathlib import Path

import ingot
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

Detection = tuple[list[float], float, int]


def detect(
    engine: ingot.Engine, photo: Image.Image, gives_pixels: bool, letterbox: bool = False
) -> list[Detection]:
    """The corners in the photo's pixels, the score and the class of each object."""
    if len(engine.inputs) != 1 or len(engine.inputs[0].shape) != 4 or len(engine.outputs) != 4:
        raise ValueError("the engine must take images, and give counts, boxes, scores and classes")
    image = engine.inputs[0]
    channels, height, width = image.shape[1:]
    if not isinstance(height, int) or not isinstance(width, int):
        raise TypeError("the engine's image size is dynamic; fix it with --shape")
    columns, rows = width, height
    if letterbox:
        columns = max(1, min(width, photo.width * height // photo.height))
        rows = max(1, min(height, photo.height * width // photo.width))
    left, top = (width - columns) // 2, (height - rows) // 2
    resized = photo.convert("L" if channels == 1 else "RGB").resize((columns, rows))
    content = np.atleast_3d(np.asarray(resized)).transpose(2, 0, 1) / 255
    pixels = np.full((1, len(content), height, width), 0.5)
    pixels[..., top : top + rows, left : left + columns] = content
    outputs = engine.run({image.name: pixels.astype(image.dtype)})
    count, boxes, scores, classes = (outputs[output.name][0] for output in engine.outputs)
    in_input = boxes.astype(np.float64) * (1 if gives_pixels else np.tile((width, height), 2))
    scale = np.divide(photo.size, (columns, rows))
    corners = (in_input - np.tile((left, top), 2)) * np.tile(scale, 2)
    return [(corners[i].tolist(), float(scores[i]), int(classes[i])) for i in range(count.item())]


def draw(photo: Image.Image, corners: list[float], caption: str, label: int) -> None:
    pen = ImageDraw.Draw(photo)
    font = ImageFont.load_default(max(12, photo.height // 40))
    red, green, blue = (round(255 * c) for c in colorsys.hsv_to_rgb(label * 0.618 % 1, 0.7, 1))
    colour = (red, green, blue)
    left, right = sorted(np.clip(corners[0::2], 0, photo.width - 1).tolist())
    top, bottom = sorted(np.clip(corners[1::2], 0, photo.height - 1).tolist())
    pen.rectangle((left, top, right, bottom), outline=colour, width=max(2, photo.height // 250))
    pen.rectangle(pen.textbbox((left, top), caption, font), fill=colour)
    pen.text((left, top), caption, "black", font)


def main() -> None:
    parser = argparse.ArgumentParser(description="Draws what a detector finds in a photo.")
    parser.add_argument("engine", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--labels", type=Path, help="a text file with one class name on each line")
    parser.add_argument("--pixels", action="store_true", help="boxes are in the input's pixels")
    parser.add_argument("--letterbox", action="store_true", help="for Darknet's letter_box=1")
    arguments = parser.parse_args()
    if arguments.output.exists() and arguments.output.samefile(arguments.photo):
        raise ValueError("the output would replace the photo")

    names = arguments.labels.read_text("utf-8-sig").splitlines() if arguments.labels else []
    photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
    engine = ingot.load(arguments.engine)
    for corners, score, label in detect(engine, photo, arguments.pixels, arguments.letterbox):
        name = names[label].strip() if label < len(names) else f"class {label}"
        print(f"{name}: {score:.2f} at", *(f"{corner:.0f}" for corner in corners))
        draw(photo, corners, f"{name} {score:.2f}", label)
    photo.save(arguments.output)


if __name__ == "__main__":
    try:
        main()
    except (ingot.Error, OSError, TypeError, ValueError) as error:
        sys.exit(f"detect.py: {error}")
