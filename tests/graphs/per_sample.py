"""Teaches stepwise.py ops that work on each sample alone."""

from stepwise import Reference


def with_parameters(function):
    """The op has the function's name. Its own parameters, if any, follow its inputs."""

    def method(self, node, i, t, *inputs, **options):
        values = [self.read(x, i, t) for x in inputs]
        return function(*values, *self.own(node).values(), **options)

    setattr(Reference, f"op_{function.__name__}", method)
    return function
