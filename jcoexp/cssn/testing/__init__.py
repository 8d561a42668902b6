"""Tests of whether pairs of genes are rewired. They work on the values, and need no fit."""
