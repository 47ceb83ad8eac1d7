"""The deep belief network: its config, pre-training, fine-tuners and gate."""

from jdbn.dbn.config import DBN, DBNInfo

__all__ = ["DBN", "DBNInfo"]
