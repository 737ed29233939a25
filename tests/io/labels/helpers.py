def get_counts_by_name(labels):
    return {labels.legend.get_name(i): count for i, count in labels.counts.items()}


def make_class_features(*pairs):
    return [(shape, {"class": value}) for shape, value in pairs]
