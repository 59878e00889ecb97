from .selection import unlabelled_objects


def choose_threshold(peaks, reading):
    n = int(reading.vouched.sum() + unlabelled_objects(peaks, reading))
    return float(peaks.scores[min(n, len(peaks.scores) - 1)])
