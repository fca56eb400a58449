"""The sizes of the register tiles, which follow the CPU, and the steps that can end a product."""

from downslope.engine.cpu import N_REGISTERS

# A product tile keeps rows × vectors sums in registers, beside one row of vectors and a broadcast number.
TILE_ROWS = 6
TILE_VECTORS = 4 if N_REGISTERS == 32 else 2
PRODUCT_TILES = tuple((rows, vectors) for rows in (TILE_ROWS, 4, 2, 1) for vectors in range(1, TILE_VECTORS + 1))

# A dot tile keeps rows × columns sums. The flat one finishes the rows that are left over.
DOT_ROWS, DOT_COLUMNS, FLAT_DOT_COLUMNS = 4 if N_REGISTERS == 32 else 2, 4, 8
DOT_TILES = ((DOT_ROWS, DOT_COLUMNS), (DOT_ROWS, 1), (1, FLAT_DOT_COLUMNS), (1, DOT_COLUMNS), (1, 1))

CONTINUE = 1  # Start from the sums that are in the result.
ADD_BIAS = 2
RECTIFY = 4
MULTIPLY = 8
GATE = 16
