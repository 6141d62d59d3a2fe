"""The operators of ai.onnx.ml, for models from scikit-learn, XGBoost and LightGBM."""
