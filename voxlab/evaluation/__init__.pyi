from .bootstrap import CROSS_VALIDATION_SCALE, compute_ci_scale, compute_percentile_ci, resample_speakers
from .cohort_vad import (
    compute_frame_confusion,
    compute_frame_metrics,
    extract_reference_voice,
    get_paper_config,
    load_split_voices,
    split_noise_train_test,
    train_cohort_vad,
    train_paper_vad,
)
from .comparison import bootstrap_paired_difference, compare_prediction_tables, estimate_bias_corrected_auc
from .cross_validation import cross_val_predict_scores, fit_with_groups, get_threshold, predict_scores
from .dataset import Dataset
from .fusion import apply_mean_rule, apply_product_rule, fuse_scores
from .low_frequency import (
    LOW_FREQUENCIES_HZ,
    compute_low_frequency_log_power,
    compute_low_frequency_spectrum,
    score_low_frequency_band,
)
from .memory import check_memory, estimate_lstm_memory, estimate_memory, require_memory
from .metrics import (
    by_recording,
    compute_auc,
    compute_confusion_counts,
    compute_confusion_metrics,
    compute_metrics,
    get_metric_bounds,
    has_min_speakers,
    summarise,
)
from .preprocessed import LocatedVowel, PreprocessedCohort
from .published import PAPER_B, PUBLISHED_ACCURACY, PUBLISHED_VAD_ACCURACY, TABLE_3
from .repeats import assign_repeats, pool_repeats
from .splits import (
    LeakySegmentSplit,
    SpeakerFolds,
    assign_folds,
    is_in_tuning_half,
    permute_speaker_labels,
    undersample_majority_class,
)
from .stratified import estimate_stratified_auc
from .study import Study
from .visits import FoldResult, VisitStudy

__all__ = [
    "CROSS_VALIDATION_SCALE",
    "Dataset",
    "FoldResult",
    "LOW_FREQUENCIES_HZ",
    "LeakySegmentSplit",
    "LocatedVowel",
    "PAPER_B",
    "PUBLISHED_ACCURACY",
    "PUBLISHED_VAD_ACCURACY",
    "PreprocessedCohort",
    "SpeakerFolds",
    "Study",
    "TABLE_3",
    "VisitStudy",
    "apply_mean_rule",
    "apply_product_rule",
    "assign_folds",
    "assign_repeats",
    "bootstrap_paired_difference",
    "by_recording",
    "check_memory",
    "compare_prediction_tables",
    "compute_auc",
    "compute_ci_scale",
    "compute_confusion_counts",
    "compute_confusion_metrics",
    "compute_frame_confusion",
    "compute_frame_metrics",
    "compute_low_frequency_log_power",
    "compute_low_frequency_spectrum",
    "compute_metrics",
    "compute_percentile_ci",
    "cross_val_predict_scores",
    "estimate_bias_corrected_auc",
    "estimate_lstm_memory",
    "estimate_memory",
    "estimate_stratified_auc",
    "extract_reference_voice",
    "fit_with_groups",
    "fuse_scores",
    "get_metric_bounds",
    "get_paper_config",
    "get_threshold",
    "has_min_speakers",
    "is_in_tuning_half",
    "load_split_voices",
    "permute_speaker_labels",
    "pool_repeats",
    "predict_scores",
    "require_memory",
    "resample_speakers",
    "score_low_frequency_band",
    "split_noise_train_test",
    "summarise",
    "train_cohort_vad",
    "train_paper_vad",
    "undersample_majority_class",
]
