"""A small Level-2A product, with no more than GDAL's driver asks for."""

import numpy as np
from osgeo import gdal
from synthetic import UTM, save

GRANULE = "GRANULE/L2A_T33TWL_A000001_20240501T100000"
NAME = "S2A_MSIL2A_20240501T100031_N0510_R122_T33TWL_20240501T150000.SAFE"


def tag(name, *content, attributes=""):
    return f"<{name}{attributes}>{''.join(map(str, content))}</{name}>"


def save_product(folder, values, offset):
    """Bands 2, 3, 4 and 8 at 10 m. Returns the name that GDAL opens."""
    (folder / GRANULE / "IMG_DATA/R10m").mkdir(parents=True)
    planes = dict(zip(("B02", "B03", "B04", "B08"), values), AOT=values[0], WVP=values[0])
    names = [f"{GRANULE}/IMG_DATA/R10m/T33TWL_20240501T100031_{band}_10m" for band in planes]
    for name, plane in zip(names, planes.values()):
        source = save(folder.parent / "plane.tif", plane.astype(np.uint16))
        with gdal.ExceptionMgr():
            options = {
                "format": "JP2OpenJPEG",
                "creationOptions": ["REVERSIBLE=YES", "QUALITY=100"],
            }
            gdal.Translate(str(folder / f"{name}.jp2"), str(source), **options).Close()
    files = (tag("IMAGE_FILE", name) for name in names)
    granule = tag("Granule", *files, attributes=' granuleIdentifier="1" imageFormat="JPEG2000"')
    info = tag(
        "Product_Info",
        tag("PRODUCT_URI", NAME),
        tag("PRODUCT_TYPE", "S2MSI2A"),
        tag("Query_Options", tag("PRODUCT_FORMAT", "SAFE_COMPACT")),
        tag("Product_Organisation", tag("Granule_List", granule)),
    )
    offsets = [tag("BOA_ADD_OFFSET", -offset, attributes=f' band_id="{n}"') for n in range(13)]
    listed = tag("Product_Image_Characteristics", tag("BOA_ADD_OFFSET_VALUES_LIST", *offsets))
    schema = ' xmlns:n1="https://psd-14.sentinel2.eo.esa.int/PSD/User_Product_Level-2A.xsd"'
    root = tag("n1:Level-2A_User_Product", tag("n1:General_Info", info, listed), attributes=schema)
    (folder / "MTD_MSIL2A.xml").write_text(f'<?xml version="1.0"?>\n{root}')
    grids = []
    for metres in (10, 20, 60):
        rows, cols = (10 * side // metres for side in values.shape[1:])
        place = zip(("ULX", "ULY", "XDIM", "YDIM"), (int(UTM[0]), int(UTM[3]), metres, -metres))
        resolution = f' resolution="{metres}"'
        grids.append(tag("Size", tag("NROWS", rows), tag("NCOLS", cols), attributes=resolution))
        grids.append(tag("Geoposition", *(tag(*each) for each in place), attributes=resolution))
    coding = tag("Tile_Geocoding", tag("HORIZONTAL_CS_CODE", "EPSG:32633"), *grids)
    tile = tag("n1:Level-2A_Tile_ID", tag("n1:Geometric_Info", coding), attributes=schema)
    (folder / GRANULE / "MTD_TL.xml").write_text(f'<?xml version="1.0"?>\n{tile}')
    return f"SENTINEL2_L2A:{folder}/MTD_MSIL2A.xml:10m:EPSG_32633"
