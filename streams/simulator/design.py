"""What to simulate. The defaults are the study in the trust paper, at lower sampling rates."""

import math
import zlib
from dataclasses import asdict, dataclass, field

import numpy as np

from physiotrust.errors import ConfigError
from physiotrust.sensors import STANDARD_SENSORS
from physiotrust.settings import Sensor

MAX_SESSION_VALUES = 300_000_000
"""A session is made in memory. The paper's, at its own rates, has a tenth of this."""

EEG_CHANNELS = (
    *("Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz"),
    *("C4", "T8", "P7", "P3", "Pz", "P4", "P8", "O1", "O2"),
)
FNIRS_PAIRS = (
    *("S1_D1", "S1_D2", "S2_D1", "S2_D3", "S3_D2", "S3_D3", "S3_D4", "S4_D2", "S4_D4", "S4_D5"),
    *("S5_D3", "S5_D4", "S5_D6", "S6_D4", "S6_D5", "S6_D6", "S7_D5", "S7_D7", "S8_D6", "S8_D7"),
)
EYE_CHANNELS = ("x_deg", "y_deg", "pupil_mm", "confidence", "surface_x", "surface_y")


def _check_range(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise ConfigError(f"{name} is {value}. Give a value from {lowest:g} to {highest:g}.")


@dataclass(frozen=True)
class Rates:
    """Sampling rates in Hz."""

    ecg: float = 250.0
    eda: float = 50.0
    rsp: float = 50.0
    eeg: float = 250.0
    fnirs: float = 10.0
    eye: float = 120.0

    def __post_init__(self) -> None:
        for sensor, fs_hz in asdict(self).items():
            _check_range(f"The {sensor} rate", fs_hz, 1, 10_000)


COMPACT_RATES = Rates(eda=25.0, rsp=25.0, eeg=125.0, fnirs=5.0, eye=50.0)
"""Those of small wireless rigs. They still hold every band that a feature uses."""
PAPER_RATES = Rates(ecg=1000.0, eda=1000.0, rsp=1000.0, eeg=500.0, fnirs=10.0, eye=200.0)


@dataclass(frozen=True)
class Montage:
    """The channels of the sensors that have several.

    Attributes
    ----------
    eeg : tuple of str
        A 10-20 or 10-10 name gives a channel its place; other names are spread over the scalp.
    fnirs : tuple of str
        Source-detector pairs, each with an HbO and an HbR channel.
    eye : tuple of str
        Any of `EYE_CHANNELS`. Without the surface channels there are no areas of interest.
    """

    eeg: tuple[str, ...] = EEG_CHANNELS
    fnirs: tuple[str, ...] = FNIRS_PAIRS
    eye: tuple[str, ...] = EYE_CHANNELS

    def __post_init__(self) -> None:
        for sensor, names in asdict(self).items():
            _check_range(f"The number of {sensor} channels", len(names), 1, 512)
            if len(set(names)) < len(names):
                raise ConfigError(f"The {sensor} montage repeats a name. Name each channel once.")
        if unknown := sorted(set(self.eye) - set(EYE_CHANNELS)):
            raise ConfigError(
                f"There is no eye channel {unknown[0]!r}. Choose from {', '.join(EYE_CHANNELS)}."
            )


@dataclass(frozen=True)
class Design:
    """A simulated study.

    Attributes
    ----------
    participants, sessions, trials, epochs : int
        People, sessions for each, trials in a session, and epochs in a trial.
    effect : float
        Multiplies every effect of trust on the body. At 0 no sample depends on trust, or on
        anything that the automation or the operator does. Responses to events stop growing at 1.
    reliabilities : (float, float)
        How often the worse and the better automation are right.
    artefacts : bool
        Movement, muscle activity, ectopic beats, mains hum and dropouts. Blinks always occur.
    states : bool
        Also rate ``trust_jian``, ``workload`` and ``sa`` after each trial.
    """

    participants: int = 12
    sessions: int = 4
    trials: int = 6
    epochs: int = 8
    seed: int = 0
    effect: float = 1.0
    sensors: tuple[Sensor, ...] = STANDARD_SENSORS
    rates: Rates = field(default_factory=Rates)
    montage: Montage = field(default_factory=Montage)
    epoch_s: float = 45.0
    session_baseline_s: float = 120.0
    trial_baseline_s: float = 45.0
    reliabilities: tuple[float, float] = (0.67, 0.84)
    artefacts: bool = True
    states: bool = False

    def __post_init__(self) -> None:
        for name, lowest, highest in (
            ("participants", 1, 1000),
            ("sessions", 1, 100),
            ("trials", 1, 200),
            ("epochs", 1, 1000),
            ("seed", 0, math.inf),
            ("effect", 0, 10),
            ("epoch_s", 5, 600),
            ("session_baseline_s", 5, 3600),
            ("trial_baseline_s", 5, 3600),
        ):
            _check_range(name, getattr(self, name), lowest, highest)
        for reliability in self.reliabilities:
            _check_range("A reliability", reliability, 0, 1)
        if unknown := sorted(set(self.sensors) - set(STANDARD_SENSORS)):
            raise ConfigError(
                f"There is no sensor {unknown[0]!r}. Choose from {', '.join(STANDARD_SENSORS)}."
            )
        if self.session_values > MAX_SESSION_VALUES:
            raise ConfigError(
                f"One session would hold {self.session_values:,} values, and the limit is "
                f"{MAX_SESSION_VALUES:,}. Use fewer trials, epochs or sensors, or lower rates."
            )

    @property
    def session_values(self) -> int:
        """Roughly how many numbers one session holds, stamps and hidden state included."""
        trial_s = self.trial_baseline_s + self.epochs * (self.epoch_s + 4)
        widths = {
            "eeg": len(self.montage.eeg),
            "fnirs": 2 * len(self.montage.fnirs),
            "eye": len(self.montage.eye),
        }
        per_s = sum(getattr(self.rates, s) * (widths.get(s, 1) + 2) for s in set(self.sensors))
        return round((self.session_baseline_s + self.trials * trial_s) * (per_s + 300))


@dataclass(frozen=True)
class Visit:
    """One session of one person, both counted from 0."""

    design: Design
    person: int
    day: int

    def __post_init__(self) -> None:
        if min(self.person, self.day) < 0:
            raise ConfigError("A participant or session index is negative. Count them from 0.")

    @property
    def participant(self) -> str:
        """A name that a real volunteer is unlikely to share."""
        return f"sim{self.person + 1:02d}"

    def traits(self, purpose: str) -> np.random.Generator:
        """Random numbers that are the same on each of this person's days."""
        return self._generator(purpose, 0)

    def today(self, purpose: str) -> np.random.Generator:
        """Random numbers for this session alone."""
        return self._generator(purpose, self.day + 1)

    def _generator(self, purpose: str, day: int) -> np.random.Generator:
        # A generator for each purpose: how much one part draws can never reach another.
        key = (self.person, day, zlib.crc32(purpose.encode()))
        return np.random.default_rng(np.random.SeedSequence(self.design.seed, spawn_key=key))
