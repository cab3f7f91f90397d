"""The standard climate indices, each as the options that it stands for."""

from typing import Any

_MONTHLY = {"resample": "monthly", "anomaly": "monthly"}

RECIPES: dict[str, dict[str, Any]] = {
    "nao": {
        "select": ["lat=20:80", "lon=-90:40"],
        "season": "DJF",
        "positive_at": "lat=38,lon=-25",
    },
    "nam": {"select": ["lat=20:90"], **_MONTHLY, "positive_at": "lat=40,lon=-20"},
    "sam": {"select": ["lat=-90:-20"], **_MONTHLY, "positive_at": "lat=-45,lon=90"},
    "enso": {
        "select": ["lat=-30:30", "lon=120:-80"],
        **_MONTHLY,
        "detrend": True,
        "positive_at": "lat=0,lon=-140",
    },
    "pdo": {
        "select": ["lat=20:70", "lon=110:-100"],
        **_MONTHLY,
        "remove": ["global-mean"],
        "positive_at": "lat=50,lon=-135",
    },
    "rmm": {
        "select": ["lat=-15:15"],
        "resample": "daily",
        "anomaly": "daily",
        "remove": ["trailing-mean=120d"],
        "average": "lat",
        "balance": True,
        "k": 2,
    },
}

# The leading modes of some indices have nearly equal variance, and are told apart by their shapes.
# Each has a latitude and a longitude at which its first variable is stronger than that of the later
# ones, and its sign there. Those of RMM are from Wheeler and Hendon (2004, Mon. Wea. Rev. 132).
LANDMARKS: dict[str, list[tuple[float, float, int]]] = {"rmm": [(0, 125, -1), (0, 80, 1)]}

# In these recipes each level counts as a variable, as archives keep u850 and u200 in one.
BALANCED_BY_LEVEL = {"rmm"}
