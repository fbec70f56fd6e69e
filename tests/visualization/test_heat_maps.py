import numpy as np

import viewfill


def test_heatmap_step_edge_writes_every_branch_and_gate(cli, tmp_path):
    image = np.zeros((40, 60), np.uint8)
    image[:, 30:] = 200
    assert cli("heatmap", viewfill.write(image, tmp_path / "in.png"), tmp_path / "maps").code == 0
    suffixes = {path.stem.removeprefix("block2") for path in (tmp_path / "maps").glob("block2*")}
    assert suffixes == {"", "_dc", "_ab", "_sum", "_gated", "_gate_dc", "_gate_ab"}
    heat_map = viewfill.io.read_image(tmp_path / "maps" / "block2_ab.png").pixels
    assert heat_map[:, 28:32].mean() > 5 * heat_map[:, :8].mean()
