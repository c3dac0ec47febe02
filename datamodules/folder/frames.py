"""Which cloud a name in a list, a table or a results file means."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from pillars.io.listing import Parts, frame_name, match_key, scene_of


class FrameIndex:
    """A name never reaches the cloud of another scene: folders that both state must agree."""

    def __init__(self, clouds: Mapping[str, Path], parts: Mapping[Path, Parts]) -> None:
        self.clouds = clouds
        self.keys = {name: match_key(frame_name(parts[path])) for name, path in clouds.items()}
        self._by_stem: dict[str, list[str]] = {}
        self._by_key: dict[str, list[str]] = {}
        for name, key in self.keys.items():
            self._by_stem.setdefault(key.rpartition("/")[2], []).append(name)
            self._by_key.setdefault(key, []).append(name)

    def find(self, written: str, scene: str = "") -> str | None:
        found = self.candidates(written, scene)
        return found[0] if len(found) == 1 else None

    def candidates(self, written: str, scene: str = "") -> list[str]:
        """The frames that a name, as people and spreadsheets write it, may mean. `scene` is the
        folder of the file that has the name, and holds them."""
        if not scene and written in self.clouds:
            return [written]
        parts = [part for part in re.split(r"[/\\]", written) if part not in ("", ".")]
        if not parts:
            return []
        key, scene = match_key(frame_name(parts)), match_key(scene)
        found = self._by_key.get(f"{scene}/{key}" if scene else key) or self._near(key, scene)
        # Of x.pcd and x.npy, the one whose suffix is written too.
        same = (n for n in found if parts[-1].lower().startswith(self.clouds[n].name.lower()))
        return list(same) or found if len(found) > 1 else found

    def find_all(self, names: Iterable[str], scene: str = "") -> dict[str, list[str]]:
        """`candidates` for the names in one file. If it has several scenes' frames of one name and
        the clouds' folders name no scene, none of those is taken for granted."""
        found = {name: self.candidates(name, scene) for name in names}
        claims: dict[str, set[str]] = {}
        for name, frames in found.items():
            if len(frames) == 1 and (folders := _folders(name)):
                claims.setdefault(frames[0], set()).add(folders)
        for name, frames in found.items():
            if len(frames) == 1 and len(claims.get(frames[0], ())) > 1:
                own = match_key("/".join(scene_of(self.clouds[frames[0]].absolute().parts[:-1])))
                found[name] = frames if _ends_with(own, _folders(name)) else []
        return found

    def in_scene(self, written: str, scene: str = "") -> list[str]:
        """The frames below a folder."""
        prefix = match_key("/".join([scene, *scene_of(re.split(r"[/\\]", written))])) + "/"
        return [name for name, key in self.keys.items() if key.startswith(prefix)]

    def _near(self, key: str, scene: str) -> list[str]:
        """Those whose path ends in the written one, or the other way round."""
        prefix = f"{scene}/" if scene else ""
        pairs = (
            (name, self.keys[name].removeprefix(prefix))
            for name in self._by_stem.get(key.rpartition("/")[2], ())
            if self.keys[name].startswith(prefix)
        )
        # Within a scene, a path with other folders is that of another scene.
        return [
            name for name, own in pairs if _ends_with(own, key) or _ends_with(key, self.keys[name])
        ]


def _folders(written: str) -> str:
    return match_key("/".join(scene_of(re.split(r"[/\\]", written)[:-1])))


def _ends_with(path: str, end: str) -> bool:
    return f"/{path}".endswith(f"/{end}")
