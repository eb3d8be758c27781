"""The built-in camera profiles, and finding the one that a user means."""

from dataclasses import replace
from pathlib import Path

from afcore.errors import InputError
from afcore.io.atomic import PathLike
from afcore.profile import CameraProfile
from afdrivers.cameras.models import SENSOR_MODELS
from afdrivers.profiles.libcamera import profile_from_tuning, read_tuning

ProfileChoice = CameraProfile | PathLike | None

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def find_profile(choice: ProfileChoice, base: CameraProfile | None = None) -> CameraProfile:
    """A built-in profile by its or its sensor's name, or a profile or tuning file over `base`."""
    if choice is None or isinstance(choice, CameraProfile):
        return choice or base or CameraProfile()
    path, name = Path(choice), str(choice).lower()
    name = SENSOR_MODELS[name].profile if name in SENSOR_MODELS else name
    if not path.is_file() and (built_in := BUILT_IN.get(name)):
        return CameraProfile.load(built_in)
    if path.suffix.lower() == ".json":
        return profile_from_tuning(read_tuning(path), base, source=str(path))
    if not path.suffix and not path.exists():
        raise InputError(
            f"no profile {str(choice)!r}: give a .toml profile, a libcamera .json tuning file, "
            f"or one of {', '.join(BUILT_IN)}"
        )
    return CameraProfile.load(path, base)


def built_in_model(profile: CameraProfile) -> str | None:
    """The built-in profile that this one is, or was calibrated from, going by its name."""
    names = {CameraProfile.load(path).name: model for model, path in BUILT_IN.items()}
    return names.get(profile.name)


def profile_of_model(model: str, chip: str | None = None) -> CameraProfile:
    """The profile for a sensor's name, and for the lens chip that the kernel found beside it."""
    if model not in SENSOR_MODELS:
        return CameraProfile(name=model, lens_chip=chip)
    profile = CameraProfile.load(BUILT_IN[SENSOR_MODELS[model].profile])
    if chip in (None, profile.lens_chip):
        return profile
    # Another maker's module: its lens is not the one that we know.
    return CameraProfile(
        name=model,
        pixel_pitch_um=profile.pixel_pitch_um,
        black_level=profile.black_level,
        white_level=profile.white_level,
        lens_chip=chip,
    )


def within_travel(profile: CameraProfile, limits: tuple[float, float]) -> CameraProfile:
    """The profile cut to what a lens can reach, so that no search waits for it to go further."""
    far, near = max(profile.lens_range[0], limits[0]), min(profile.lens_range[1], limits[1])
    if not far < near:
        raise InputError(
            f"the lens travels {limits}, outside the profile's lens_range {profile.lens_range}"
        )
    return replace(profile, lens_range=(far, near))


def at_pitch(profile: CameraProfile, pixel_pitch_um: float) -> CameraProfile:
    """The profile for the same camera seen through larger or smaller pixels.

    What counts as sharp stays the same in dioptres.
    """
    if profile.pixel_pitch_um is None:
        return replace(profile, pixel_pitch_um=pixel_pitch_um)
    scaled = profile.magnified(profile.pixel_pitch_um / pixel_pitch_um)
    return replace(scaled, pixel_pitch_um=pixel_pitch_um)  # without the rounding
