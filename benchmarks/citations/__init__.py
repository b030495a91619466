"""Whether each citation's quote supports its clause, on replies that were written beforehand."""
