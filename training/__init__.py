"""Offline work: data sets, disguises, attacks, training, evaluation and export."""
