import pickle
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR

page = Image.new("RGB", (480, 160), "white")
ImageDraw.Draw(page).text((20, 20), "Invoice 2048\nTotal due today", "black", ImageFont.load_default(40), spacing=20)
found = RapidOCR()(np.array(page))
Path(sys.argv[1]).write_bytes(
    pickle.dumps({"lines": list(found.txts), "scores": np.array(found.scores), "boxes": found.boxes})
)
